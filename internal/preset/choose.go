package preset

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"agentbox/internal/disk"
	"agentbox/internal/proc"
	"agentbox/internal/textfile"
	"agentbox/internal/ui"
)

// Choice is a toolchain and its version. Its zero value is none.
type Choice struct {
	Name string
	// Version is empty if any will do. Origin says where it came from.
	Version, Origin string
	row             toolchain
}

// Flag is the Origin of a version that the user has asked for.
const Flag = "--preset"

// Auto is the value of --preset that has the command or the project's files choose.
const Auto = "auto"

// Parse reads NAME[:VERSION].
func Parse(text string) (Choice, error) {
	name, version, versioned := strings.Cut(text, ":")
	at := slices.IndexFunc(table, func(row toolchain) bool { return row.name == name })
	if at < 0 || versioned && (len(version) > 20 || !regexp.MustCompile("^"+number+"$").MatchString(version)) {
		return Choice{}, ui.Usage("--preset: %.80q is not NAME[:VERSION]", text).Hint("choose one of %s, such as node:22", strings.Join(Names(), ", "))
	}
	choice := Choice{Name: name, row: table[at]}
	if versioned {
		choice.Version = version
		choice.Origin = Flag
	}
	return choice, nil
}

// Project is where a toolchain is looked for.
type Project struct {
	// Dirs are the current folder and those above it, up to the project's root.
	Dirs []string
	// Runner runs the host's tools to learn their versions.
	Runner proc.Runner
	// Untrusted keeps the host's tools from running in the project, and installs from rewriting the project's files.
	Untrusted bool
}

// DirsUp lists dir and the folders above it, up to root.
func DirsUp(root, dir string) []string {
	dirs := []string{dir}
	for dir != root && dir != "/" {
		dir = filepath.Dir(dir)
		dirs = append(dirs, dir)
	}
	return dirs
}

// Choose takes the toolchain from the flag, the command or the project, in that order.
func (p Project) Choose(ctx context.Context, flag string, command []string) (choice Choice, err error) {
	if flag == "" {
		flag = p.Guess(command)
		if flag == "" {
			return Choice{}, nil
		}
	}
	if choice, err = Parse(flag); err != nil || choice.Version != "" {
		return choice, err
	}
	version := p.hostVersion(ctx, choice.row)
	origin := "your " + choice.row.versionCommand[0]
	if version == "" {
		version, origin = p.readPins(choice.row)
	}
	if version != "" {
		numbers := strings.Split(version, ".")
		choice.Version = strings.Join(numbers[:min(len(numbers), choice.row.parts)], ".")
		choice.Origin = origin
	}
	return choice, nil
}

// Guess names the toolchain of a command or else of the project, or returns "".
func (p Project) Guess(command []string) string {
	var programs []string
	if len(command) > 0 {
		programs = []string{path.Base(command[0])}
	}
	if len(command) > 2 && slices.Contains([]string{"sh", "bash"}, programs[0]) {
		programs = strings.FieldsFunc(command[2], func(r rune) bool { return strings.ContainsRune(" \t\n;&|()", r) })
	}
	for _, row := range table {
		if slices.ContainsFunc(programs, func(program string) bool { return slices.Contains(row.commands, program) }) {
			return row.name
		}
	}
	for _, dir := range p.Dirs {
		for _, row := range table {
			if slices.ContainsFunc(row.markers, func(marker string) bool { return disk.Exists(filepath.Join(dir, marker)) }) {
				return row.name
			}
		}
	}
	return ""
}

// hostVersion returns the version of the host's tool, or "". Where that is safe, the tool runs in the project, so that version
// managers answer for that folder.
func (p Project) hostVersion(ctx context.Context, row toolchain) string {
	program := proc.Find(row.versionCommand[0])
	root := p.Dirs[len(p.Dirs)-1]
	if program == "" || disk.IsWithin(root, program) || p.Untrusted {
		return ""
	}
	dir := p.Dirs[0]
	// With asdf, a path in .tool-versions can name a program in the project.
	if row.outsideProject || slices.ContainsFunc(p.Dirs, func(dir string) bool {
		text, _ := textfile.Read(filepath.Join(dir, ".tool-versions"))
		return strings.Contains(text, "path:") || strings.Contains(text, "/")
	}) {
		dir = "/"
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	out, err := p.Runner.Output(ctx, proc.Command{Name: program, Args: row.versionCommand[1:], Dir: dir})
	if err != nil {
		return ""
	}
	return regexp.MustCompile(`\d+(\.\d+)+`).FindString(out)
}

// nodeCodenames are those of the even releases from 10 on.
var nodeCodenames = strings.Fields("dubnium erbium fermium gallium hydrogen iron jod krypton")

func (p Project) readPins(row toolchain) (version, origin string) {
	for _, pin := range row.pins {
		for _, dir := range p.Dirs {
			text, _ := textfile.Read(filepath.Join(dir, pin.file))
			if codename, isLTS := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "lts/"); isLTS && slices.Contains(nodeCodenames, codename) {
				text = strconv.Itoa(10 + 2*slices.Index(nodeCodenames, codename))
			}
			match := regexp.MustCompile(pin.pattern).FindStringSubmatch(text)
			if match == nil || len(match[1]) > 20 {
				continue
			}
			// The host's tool is not asked for an untrusted project, so the lower end of an open range would be chosen far too often.
			if !p.Untrusted || !strings.Contains(match[0], ">=") {
				return match[1], pin.file
			}
		}
	}
	return "", ""
}

func (c Choice) String() string { return strings.TrimSuffix(c.Name+":"+c.Version, ":") }

// Official returns the image of that version, and any Dockerfile lines to put on it.
func (c Choice) Official() (ref, additions string) {
	return fmt.Sprintf(c.row.image, c.Version), c.row.additions
}

// Packaged returns the Dockerfile lines that add the toolchain to the built-in image, if that lacks it.
func (c Choice) Packaged() string {
	if c.row.packages == "" {
		return ""
	}
	return aptInstall(c.row.packages)
}
