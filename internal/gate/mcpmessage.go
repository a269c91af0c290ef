package gate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"agentbox/internal/policy"
)

const methodCall = "tools/call"

// message holds the parts of a client's message that the gate needs.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments json.RawMessage
		RequestID json.RawMessage
	}
}

// readMessage refuses what a server might read as another call than the one that is judged here.
func readMessage(line []byte) (m message, err error) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return m, nil
	}
	if !json.Valid(line) || bytes.ContainsRune(line, '\r') {
		return m, errors.New("it is not one line of JSON")
	}
	var batch []json.RawMessage
	if line[0] == '[' && json.Unmarshal(line, &batch) == nil {
		return m, checkBatch(batch)
	}
	decodeErr := json.Unmarshal(line, &m)
	members, err := membersOf(line)
	if err != nil || m.Method != methodCall {
		return m, err
	}
	for _, member := range members {
		if strings.EqualFold(member.name, "params") {
			_, err = membersOf(member.value)
		}
	}
	if decodeErr != nil {
		err = errors.New("it does not have the form of a tool call")
	}
	return m, err
}

// checkBatch refuses a batch that holds a tool call, another batch or a message that readMessage refuses.
func checkBatch(batch []json.RawMessage) error {
	for _, part := range batch {
		if part[0] == '[' {
			return errors.New("it is a batch within a batch")
		}
		if inner, err := readMessage(part); err != nil || inner.Method == methodCall {
			return errors.Join(err, errors.New("tools have to be called one by one, not in a batch"))
		}
	}
	return nil
}

type member struct {
	name  string
	value json.RawMessage
}

// membersOf lists the fields of a JSON object. It fails if two names are equal or differ only in case, because parsers disagree about
// which of them counts.
func membersOf(object json.RawMessage) (members []member, err error) {
	const most = 100
	decoder := json.NewDecoder(bytes.NewReader(object))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil, nil
	}
	for decoder.More() {
		token, _ := decoder.Token()
		var next member
		next.name, _ = token.(string)
		if err := decoder.Decode(&next.value); err != nil {
			return nil, err
		}
		if len(members) == most {
			return nil, fmt.Errorf("it has more than %d fields", most)
		}
		if slices.ContainsFunc(members, func(m member) bool { return strings.EqualFold(m.name, next.name) }) {
			return nil, fmt.Errorf("it has the field %.40q twice", next.name)
		}
		members = append(members, next)
	}
	return members, nil
}

// textsOf lists the strings in JSON, each with the name of the nearest field around it.
func textsOf(value json.RawMessage) (texts []policy.Text) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	var read func(field string)
	read = func(field string) {
		token, _ := decoder.Token()
		switch token := token.(type) {
		case string:
			texts = append(texts, policy.Text{Field: field, Value: token})
		case json.Delim:
			for decoder.More() {
				if token == '{' {
					name, _ := decoder.Token()
					field, _ = name.(string)
				}
				read(field)
			}
			_, _ = decoder.Token()
		}
	}
	read("")
	return texts
}

// idOf returns the same key for all JSON spellings of a request's id.
func idOf(raw json.RawMessage) string {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return `"` + text
	}
	return string(raw)
}

func (m message) respond(member string) []byte {
	id := m.ID
	if id == nil {
		id = []byte("null")
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", id, member)
}

func (m message) failure(text string) []byte {
	quoted, _ := json.Marshal(text)
	return m.respond(`"error":{"code":-32600,"message":` + string(quoted) + "}")
}

// toolError reports a denial as the tool's result, because the model would not get to read a protocol error.
func (m message) toolError(text string) []byte {
	quoted, _ := json.Marshal(text)
	return m.respond(`"result":{"resultType":"complete","content":[{"type":"text","text":` + string(quoted) + `}],"isError":true}`)
}
