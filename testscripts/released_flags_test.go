package testscripts

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestCompatibleFlags gives each released command all of its released flags, in every spelling.
func TestCompatibleFlags(t *testing.T) {
	refuseToRecordOtherPrograms(t)
	program := isolatedProgram{home: t.TempDir()}
	var listed string
	if recording() {
		listed = listFlags(t, program)
	}
	released, err := recorded("flags.txt", listed)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(released) {
		name, flags, _ := strings.Cut(line, ":")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			command := strings.Fields(name)
			// A first word that is no longer a command would be taken for a branch, and get the general help.
			help := program.run(append(command, "--help")...)
			if !strings.Contains(help, "agentbox "+name) {
				t.Errorf("the command has no help of its own:\n%s", help)
			}
			accepted, output := program.accepts(command, strings.Fields(flags))
			if !accepted {
				t.Errorf("a released flag is refused:\n%s", output)
			}
			accepted, output = program.accepts(command, []string{"--never-released"})
			if accepted {
				t.Errorf("this test no longer notices a flag that is refused:\n%s", output)
			}
		})
	}
}

// isolatedProgram runs agentbox in an empty home, where it finds no other program.
type isolatedProgram struct{ home string }

// run returns all that agentbox prints, whatever its exit status.
func (p isolatedProgram) run(args ...string) string {
	cmd := exec.Command(currentProgram(), args...)
	cmd.Dir = p.home
	cmd.Env = []string{"HOME=" + p.home, "PATH=" + os.DevNull}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Sprintf("%s(%v)", output, err)
	}
	return string(output)
}

// accepts tries flags without running the command. It puts an unknown flag last: agentbox reports
// only the first mistake, so an error about that flag shows that all before it were understood.
func (p isolatedProgram) accepts(command, flags []string) (accepted bool, output string) {
	const last = "--end-of-the-flags"
	if command[0] == "exec" {
		// Without something to run, exec answers every mistake with its usage line.
		flags = append([]string{"--sh=true"}, flags...)
	}
	output = p.run(slices.Concat(command, flags, []string{last})...)
	return strings.Contains(output, last), output
}

var (
	referenceHeading = regexp.MustCompile(`^##+ (.*)`)
	referenceFlag    = regexp.MustCompile("^\\| `((?:-[\\w-]+(?:, )?)+) ?([^`]*)`")
)

// listFlags returns a line for each command of the program's reference, with every spelling of its flags.
func listFlags(t *testing.T, program isolatedProgram) string {
	const everyCommand = ""
	var names []string
	flags := map[string][]string{}
	name := everyCommand
	for line := range strings.Lines(program.run("help", "--format", "markdown")) {
		if heading := referenceHeading.FindStringSubmatch(line); heading != nil {
			name = heading[1]
			names = append(names, name)
		}
		if strings.Contains(line, "It also takes the flags of start") {
			flags[name] = slices.Clone(flags["start"])
		}
		if row := referenceFlag.FindStringSubmatch(line); row != nil {
			flags[name] = append(flags[name], spellings(strings.Split(row[1], ", "), row[2])...)
		}
	}
	if len(flags["start"]) == 0 {
		t.Fatal("the reference lists no flags of start")
	}
	var lines strings.Builder
	for _, name := range names {
		// Some of the spellings are guesses, as the reference leaves out the opposites.
		known := slices.DeleteFunc(slices.Concat(flags[everyCommand], flags[name]), func(flag string) bool {
			accepted, _ := program.accepts(strings.Fields(name), []string{flag})
			return !accepted
		})
		slices.Sort(known)
		fmt.Fprintf(&lines, "%s: %s\n", name, strings.Join(slices.Compact(known), " "))
	}
	return lines.String()
}

// spellings returns each name of a flag as one word: with a value if the flag has a placeholder,
// and otherwise together with the opposite that the switch may have.
func spellings(names []string, placeholder string) []string {
	samples := map[string]string{"N": "2", "DAYS": "2", "SIZE": "1g", "TIME": "60s", `N\|all\|none`: "2"}
	var words []string
	for _, name := range names {
		switch {
		case placeholder != "":
			words = append(words, name+"="+cmp.Or(samples[placeholder], "value"))
		case strings.HasPrefix(name, "--no-"):
			words = append(words, name, "--"+strings.TrimPrefix(name, "--no-"))
		case strings.HasPrefix(name, "--"):
			words = append(words, name, "--no-"+strings.TrimPrefix(name, "--"))
		default:
			words = append(words, name)
		}
	}
	return words
}
