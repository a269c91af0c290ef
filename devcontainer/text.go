package devcontainer

import (
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Text is a value whose variables have been replaced, as far as the host can do that.
type Text []Piece

// Piece is part of a Text.
type Piece struct {
	Value string
	// Secret is set if Value came from the host. It is the text to show in place of Value.
	Secret string
	// Variable, if set, names the container's variable that replaces this piece. Value is then the default.
	Variable string
}

// Variable is an environment variable or build argument.
type Variable struct {
	Name  string
	Value Text
	// Unset is true for a null in remoteEnv.
	Unset bool
}

func literal(value string) Text { return Text{{Value: value}} }

// String returns the value with its secrets hidden, so the result is safe to show.
func (t Text) String() string {
	return t.join(func(p Piece) string { return p.Secret })
}

// Reveal returns the value with its secrets.
func (t Text) Reveal() string {
	return t.join(func(p Piece) string { return p.Value })
}

func (t Text) join(secret func(Piece) string) string {
	var out strings.Builder
	for _, piece := range t {
		switch {
		case piece.Secret != "":
			out.WriteString(secret(piece))
		case piece.Variable != "":
			out.WriteString("${containerEnv:" + strings.TrimSuffix(piece.Variable+":"+piece.Value, ":") + "}")
		default:
			out.WriteString(piece.Value)
		}
	}
	return out.String()
}

// Plain reports whether the value is known in full, and no secret.
func (t Text) Plain() bool {
	for _, piece := range t {
		if piece.Secret != "" || piece.Variable != "" {
			return false
		}
	}
	return true
}

// scope gives the variables their values.
type scope struct {
	// project is the user's checkout, and workspace the value of ${localWorkspaceFolder}.
	project, workspace string
	// folder is the value of ${containerWorkspaceFolder}.
	folder string
	id     string
	// mayRead decides on each ${localEnv:NAME}.
	mayRead func(name string) bool
}

// expand replaces the variables in one pass. An unknown variable stays as written, because it may be meant for a shell.
func (s scope) expand(written string) (text Text) {
	for {
		before, rest, _ := strings.Cut(written, "${")
		variable, after, found := strings.Cut(rest, "}")
		if !found {
			return append(text, Piece{Value: written})
		}
		text = append(text, Piece{Value: before}, s.value(variable))
		written = after
	}
}

func (s scope) value(variable string) Piece {
	kind, argument, _ := strings.Cut(variable, ":")
	name, fallback, _ := strings.Cut(argument, ":")
	switch {
	case variable == "localWorkspaceFolder":
		return Piece{Value: s.workspace}
	case variable == "localWorkspaceFolderBasename":
		return Piece{Value: filepath.Base(s.project)}
	case variable == "containerWorkspaceFolder":
		return Piece{Value: s.folder}
	case variable == "containerWorkspaceFolderBasename":
		return Piece{Value: path.Base(s.folder)}
	case variable == "devcontainerId" && s.id != "":
		return Piece{Value: s.id}
	case kind == "containerEnv" && name != "":
		return Piece{Variable: name, Value: fallback}
	case (kind == "localEnv" || kind == "env") && name != "":
		if s.mayRead(name) {
			if value, set := os.LookupEnv(name); set {
				return Piece{Value: value, Secret: "${" + variable + "}"}
			}
		}
		return Piece{Value: fallback}
	}
	return Piece{Value: "${" + variable + "}"}
}
