package config

import (
	"os"
	"strings"

	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Variable is an environment variable for a box. Its value may be a secret, so it is never encoded.
type Variable struct {
	Name   string `json:"name"`
	Value  string `json:"-"`
	Origin string `json:"origin"`
}

// Forward returns those of the named variables that the host has.
func Forward(origin string, names ...string) []Variable {
	var variables []Variable
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			variables = append(variables, Variable{Name: name, Value: value, Origin: origin})
		}
	}
	return variables
}

// ParseVariable reads the NAME or NAME=VALUE of --env. Set is false for a NAME that the host lacks.
func ParseVariable(text, origin string) (variable Variable, set bool, err error) {
	name, value, set := strings.Cut(text, "=")
	if !IsVariableName(name) {
		// The text is left out of the message: it may be a name and a secret without their "=".
		return Variable{}, false, ui.Usage("%s does not start with a variable's name", origin).
			Hint("write NAME or NAME=VALUE, with letters, digits and _ in the name")
	}
	if !set {
		value, set = os.LookupEnv(name)
	}
	return Variable{Name: name, Value: value, Origin: origin}, set, nil
}

// ForwardedNames returns the names in auto_envs.conf.
func (d Dirs) ForwardedNames() ([]textfile.Line, error) {
	lines, err := textfile.Lines(d.Setting(EnvFile))
	for i, line := range lines {
		name, _, _ := strings.Cut(line.Text, "#")
		if !IsVariableName(name) {
			// The line is left out of the message: a common mistake is NAME=secret.
			return nil, ui.Usage("%s: this line is not a variable name", line.Place).
				Hint("write one name per line; to set a value, export it in %s", PreStartFile)
		}
		lines[i].Text = name
	}
	return lines, err
}

// IsVariableName reports whether a shell can have a variable of that name.
func IsVariableName(name string) bool {
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", "0123456789"
	return name != "" && strings.Trim(name, letters+digits) == "" && !strings.Contains(digits, name[:1])
}
