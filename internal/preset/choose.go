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

// Parse reads NAME[:VERSION].
func Parse(text string) (Choice, error) {
	name, version, versioned := strings.Cut(text, ":")
	at := slices.IndexFunc(table, func(row toolchain) bool { return row.name == name })
	if at < 0 || versioned && (len(version) > 20 || !regexp.MustCompile("^"+number+"$").MatchString(version)) {
		return Choice{}, ui.Usage("--preset: %.80q is not NAME[:VERSION]", text).Hint("choose one of %s, such as node:22", strings.Join(Names(), ", "))
	}
	choice := Choice{Name: name, row: table[at]}
	if versioned {
		choice.Version, choice.Origin = version, Flag
	}
	return choice, nil
}

// Project is where a toolchain is looked for.
type Project struct {
	// Dirs are the current folder and those above it, up to the project's root.
	Dirs []string
	// Runner asks the host's tools.
	Runner proc.Runner
	// Untrusted keeps the host's tools out of it, and installs from rewriting its files.
	Untrusted bool
}

// DirsUp lists dir and the folders above it, up to root.
func DirsUp(root, dir string) []string {
	dirs := []string{dir}
	for ; dir != root && dir != "/"; dirs = append(dirs, dir) {
		dir = filepath.Dir(dir)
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
	version, origin := p.askHost(ctx, choice.row), "your "+choice.row.ask[0]
	if version == "" {
		version, origin = p.readPins(choice.row)
	}
	if numbers := strings.Split(version, "."); version != "" {
		choice.Version, choice.Origin = strings.Join(numbers[:min(len(numbers), choice.row.parts)], "."), origin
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

// askHost runs the tool in the project where it may, so that version managers answer for that folder.
func (p Project) askHost(ctx context.Context, row toolchain) string {
	program, root := proc.Find(row.ask[0]), p.Dirs[len(p.Dirs)-1]
	if _, projectsOwn := disk.Within(root, program); program == "" || projectsOwn || p.Untrusted {
		return ""
	}
	dir := p.Dirs[0]
	// With asdf, such a line names a program in the project.
	if row.elsewhere || slices.ContainsFunc(p.Dirs, func(dir string) bool {
		text, _ := textfile.Read(filepath.Join(dir, ".tool-versions"))
		return strings.Contains(text, "path:") || strings.Contains(text, "/")
	}) {
		dir = "/"
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	out, err := p.Runner.Output(ctx, proc.Command{Name: program, Args: row.ask[1:], Dir: dir})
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
			// With no tool to ask first, the lower end of an open range would be chosen far too often.
			if match := regexp.MustCompile(pin.pattern).FindStringSubmatch(text); match != nil && len(match[1]) <= 20 && (!p.Untrusted || !strings.Contains(match[0], ">=")) {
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
