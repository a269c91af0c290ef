package testscripts

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// recordedkeys NAME checks that the JSON on stdout has every key that the release printed at this
// point of the script, each with the same type of value.
func cmdRecordedKeys(ts *testscript.TestScript, args []string) {
	current := keysOf(decodeOutput(ts, ts.ReadFile("stdout")))
	released, err := recorded(args[0]+".keys", strings.Join(current, "\n")+"\n")
	ts.Check(err)
	missing := slices.DeleteFunc(strings.Split(strings.TrimSpace(released), "\n"), func(key string) bool {
		return slices.Contains(current, key)
	})
	if len(missing) > 0 {
		ts.Fatalf("these released keys are gone, or have another type:\n%s", strings.Join(missing, "\n"))
	}
}

// recordedvalues NAME checks that the JSON array on stdout has every element that the release
// printed at this point of the script, in the same order. Elements and keys may be added.
func cmdRecordedValues(ts *testscript.TestScript, args []string) {
	output := strings.ReplaceAll(ts.ReadFile("stdout"), ts.Getenv("WORK"), "$WORK")
	var current []any
	ts.Check(json.Unmarshal([]byte(output), &current))
	var lines strings.Builder
	for _, element := range current {
		ts.Check(json.NewEncoder(&lines).Encode(element))
	}
	released, err := recorded(args[0]+".jsonl", lines.String())
	ts.Check(err)
	for line := range strings.Lines(released) {
		wanted := decodeOutput(ts, line)
		found := slices.IndexFunc(current, func(element any) bool { return len(differences("", wanted, element, nil)) == 0 })
		if found < 0 {
			ts.Fatalf("this released element is gone, changed or out of order: %s", line)
		}
		current = current[found+1:]
	}
}

// samevalues FILE [KEY…] checks that the JSON on stdout has every value of the JSON in FILE, except
// under the keys that are named, such as .created or [].state. Keys may be added.
func cmdSameValues(ts *testscript.TestScript, args []string) {
	expectSameValues(ts, ts.ReadFile(args[0]), ts.ReadFile("stdout"), args[1:])
}

// planInternals are the keys of a plan that say how a box is made, and not what the user asked for.
// Their values may change from one release to the next.
var planInternals = strings.Fields(`.image .labels .mounts .container_env .env .steps .notes .warnings .engine_command
	.gateway.guest .gateway.began .gateway.env .services[].mounts`)

// sameplan ARGS… checks that the released and the current agentbox make the same plan of a command
// line. It leaves the current plan on stdout.
func cmdSamePlan(ts *testscript.TestScript, args []string) {
	ts.Check(ts.Exec(ts.Getenv("RELEASED"), args...))
	released := ts.ReadFile("stdout")
	ts.Check(ts.Exec(ts.Getenv("CURRENT"), args...))
	expectSameValues(ts, released, ts.ReadFile("stdout"), planInternals)
}

func expectSameValues(ts *testscript.TestScript, released, current string, ignored []string) {
	found := differences("", decodeOutput(ts, released), decodeOutput(ts, current), ignored)
	if len(found) > 0 {
		ts.Fatalf("the output differs from the release's:\n%s", strings.Join(found, "\n"))
	}
}

// decodeOutput decodes a command's output, which must be one JSON value that is not empty.
func decodeOutput(ts *testscript.TestScript, output string) any {
	var value any
	decoder := json.NewDecoder(strings.NewReader(output))
	ts.Check(decoder.Decode(&value))
	_, err := decoder.Token()
	if !errors.Is(err, io.EOF) {
		ts.Fatalf("there is more output after the JSON value")
	}
	if len(keysOf(value)) < 2 {
		ts.Fatalf("the JSON value is empty, so nothing would be compared")
	}
	return value
}

// keysOf returns a sorted line for each key in a JSON value, such as ".boxes[].name string".
func keysOf(value any) []string {
	lines := map[string]bool{}
	var visit func(path string, value any)
	visit = func(path string, value any) {
		kind := "null"
		switch value := value.(type) {
		case map[string]any:
			kind = "object"
			for key, member := range value {
				visit(path+"."+key, member)
			}
		case []any:
			kind = "array"
			for _, element := range value {
				visit(path+"[]", element)
			}
		case string:
			kind = "string"
		case float64:
			kind = "number"
		case bool:
			kind = "boolean"
		}
		lines[strings.TrimSpace(path+" "+kind)] = true
	}
	visit("", value)
	return slices.Sorted(maps.Keys(lines))
}

// differences describes each value of released that current lacks or has changed.
func differences(path string, released, current any, ignored []string) []string {
	if slices.Contains(ignored, path) {
		return nil
	}
	changed := []string{fmt.Sprintf("%s was %s, and is now %s", path, asJSON(released), asJSON(current))}
	var found []string
	switch released := released.(type) {
	case map[string]any:
		object, isObject := current.(map[string]any)
		if !isObject {
			return changed
		}
		for _, key := range slices.Sorted(maps.Keys(released)) {
			member, present := object[key]
			if present {
				found = append(found, differences(path+"."+key, released[key], member, ignored)...)
			} else {
				found = append(found, path+"."+key+" is gone")
			}
		}
	case []any:
		array, isArray := current.([]any)
		if !isArray || len(array) != len(released) {
			return changed
		}
		for i := range released {
			found = append(found, differences(path+"[]", released[i], array[i], ignored)...)
		}
	default:
		if released != current {
			return changed
		}
	}
	return found
}

func asJSON(decoded any) []byte {
	text, _ := json.Marshal(decoded) // What was decoded from JSON can be encoded again.
	return text
}

func TestJSONDifferences(t *testing.T) {
	const released = `{"name": "a", "status": null, "files": [{"added": 1}], "time": 1}`
	for current, want := range map[string]string{
		`{"name": "a", "status": null, "files": [{"added": 1, "new": 2}], "time": 2, "new": 3}`: "",
		`{"name": "b", "status": null, "files": [{"added": 1}], "time": 1}`:                     `.name was "a", and is now "b"`,
		`{"name": "a", "files": [{"added": 1}], "time": 1}`:                                     ".status is gone",
		`{"name": "a", "status": null, "files": [{"added": 1}]}`:                                ".time is gone",
		`{"name": "a", "status": null, "files": [{"added": "1"}], "time": 1}`:                   `.files[].added was 1, and is now "1"`,
		`{"name": "a", "status": null, "files": [], "time": 1}`:                                 `.files was [{"added":1}], and is now []`,
	} {
		var before, after any
		err := errors.Join(json.Unmarshal([]byte(released), &before), json.Unmarshal([]byte(current), &after))
		if err != nil {
			t.Fatal(err)
		}
		got := strings.Join(differences("", before, after, []string{".time"}), "\n")
		if got != want {
			t.Errorf("%s: got %q, want %q", current, got, want)
		}
	}
}
