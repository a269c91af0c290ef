package devsetup

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"agentbox/devcontainer"
	"agentbox/internal/config"
	"agentbox/internal/lists"
	"agentbox/internal/ui"
)

// LifecycleScript runs a devcontainer's commands in the box. It explains the settings that it takes.
//
//go:embed lifecycle.sh
var LifecycleScript []byte

// Script is shell text that holds no secret. It refers to each of Secrets by a variable.
type Script struct {
	text    strings.Builder
	Secrets []string
}

func secretName(index int) string { return "agentbox_secret_" + strconv.Itoa(index) }

// Line adds a line.
func (s *Script) Line(format string, args ...any) { fmt.Fprintf(&s.text, format+"\n", args...) }

func (s *Script) String() string { return s.text.String() }

var doubleQuoted = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

func (s *Script) word(text devcontainer.Text) string {
	word := ""
	for _, piece := range text {
		switch {
		case piece.Secret != "":
			word += `"${` + secretName(len(s.Secrets)) + `}"`
			s.Secrets = append(s.Secrets, piece.Value)
		case config.IsVariableName(piece.Variable):
			word += `"${` + piece.Variable + `-"` + doubleQuoted.Replace(piece.Value) + `"}"`
		case piece.Value != "":
			word += ui.Quote(piece.Value)
		}
	}
	if word == "" {
		return "''"
	}
	return word
}

// Words quotes each text as one word.
func (s *Script) Words(texts []devcontainer.Text) string {
	return strings.Join(lists.Map(texts, s.word), " ")
}

// Assignments quotes each variable as NAME=VALUE, or as a bare NAME if it is to be unset.
func (s *Script) Assignments(variables []devcontainer.Variable) string {
	var words []string
	for _, variable := range variables {
		switch {
		case !config.IsVariableName(variable.Name):
		case variable.Unset:
			words = append(words, variable.Name)
		default:
			words = append(words, variable.Name+"="+s.word(variable.Value))
		}
	}
	return strings.Join(words, " ")
}

// DescribeSteps returns a line for each command of the steps.
func DescribeSteps(steps []devcontainer.Step) (lines []string) {
	for _, step := range steps {
		when := step.Stage
		if step.Once {
			when += ", once for the container"
		}
		for _, command := range step.Commands {
			lines = append(lines, "run "+when+": "+command.Title)
		}
	}
	return lines
}
