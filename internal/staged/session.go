package staged

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"agentbox/internal/changes"
	"agentbox/internal/gateway"
	"agentbox/internal/hazard"
	"agentbox/internal/state"
	"agentbox/launcher"
)

// ReviewSession shows the work of a box that is not staged. Approving it is a merge.
func ReviewSession(ctx context.Context, l *launcher.Launcher, box state.Identity, screen Screen, send func(prompt string) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(l.Diff(ctx, box.ID, writer, "--patch", "--no-renames")) }()
	items, err := readPatch(reader)
	if err != nil {
		return err
	}
	review := Review{
		Title: "box " + box.Name, Quitting: "close", Items: items, Hosts: hostsOf(l, box.ID, false),
		OutsideNote: "Only try and --staged record writes outside the project.",
	}
	if l.Contacts(ctx, box.ID, false, func([]gateway.Contact) error { return nil }) != nil {
		review.NetworkNote = "This box had the host's network, of which nothing is recorded."
	}
	if box.Kind == state.Worktree {
		review.Approval = "merge"
	}
	review.TakesComments = send != nil
	decision, err := screen(ctx, review)
	if err == nil && len(decision.Trusted) > 0 {
		err = l.Allow(ctx, decision.Trusted, "")
	}
	if err == nil && len(decision.Comments) > 0 {
		return send(promptFor(decision.Comments))
	}
	if err != nil || decision.Action != Approve {
		return err
	}
	return l.Merge(ctx, box.ID, launcher.MergeOptions{})
}

// Comment is the user's remark on one line of a diff.
type Comment struct {
	Path string
	// Line is the line's number in the new file or, if the diff has removed the line, in the old one.
	Line int
	// Code is that line as the diff has it, with its sign.
	Code, Text string
}

func promptFor(comments []Comment) string {
	var prompt strings.Builder
	prompt.WriteString("I have reviewed your changes. Please deal with these comments.\n")
	for _, comment := range comments {
		place := fmt.Sprintf("%s:%d", comment.Path, comment.Line)
		if strings.HasPrefix(comment.Code, "-") {
			place = fmt.Sprintf("%s, removed line %d", comment.Path, comment.Line)
		}
		code := strings.ToValidUTF8(comment.Code[1:min(len(comment.Code), 300)], "")
		fmt.Fprintf(&prompt, "\n%s\n> %s\n%s\n", place, strings.TrimSpace(code), comment.Text)
	}
	return prompt.String()
}

// patchFile is one file of a patch.
type patchFile struct {
	path  string
	modes []string
	hunks strings.Builder
}

// readPatch returns an item for each file in a patch that git has made without rename detection.
func readPatch(patch io.Reader) (items []Item, err error) {
	const maxHunks, maxTotal = 1 << 20, 256 << 20
	var file *patchFile
	total := 0
	lines := bufio.NewReader(patch)
	for {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return items, nil
		}
		if err != nil {
			return nil, err
		}
		switch names, starts := strings.CutPrefix(line, "diff --git "); {
		case starts: // Without renames both names are the same, so the second one starts in the middle.
			name := names[len(names)/2 : len(names)-1]
			if unquoted, err := strconv.Unquote(name); err == nil {
				name = unquoted
			}
			file = &patchFile{path: strings.TrimPrefix(name, "b/")}
			items = append(items, file.item())
		case file == nil:
		case file.hunks.Len() > maxHunks || total > maxTotal:
			items[len(items)-1].Note = "its diff is cut short"
		case file.hunks.Len() > 0 || strings.HasPrefix(line, "@@") || strings.HasPrefix(line, "Binary"):
			total += len(line)
			file.hunks.WriteString(line)
		case strings.Contains(line, " mode ") && !strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "+++ "):
			file.modes = append(file.modes, strings.TrimSpace(line))
			if strings.HasPrefix(line, "new file mode ") {
				items[len(items)-1].Verb = changes.Added
			} else if strings.HasPrefix(line, "deleted file mode ") {
				items[len(items)-1].Verb = changes.Deleted
			}
		}
	}
}

func (f *patchFile) item() Item {
	item := Item{Path: f.path, Verb: changes.Modified, Detail: func() (string, string) {
		return strings.ReplaceAll(strings.Join(f.modes, ", "), "120000", "120000 (a link)"), f.hunks.String()
	}}
	if what := hazard.Classify(f.path, ""); what != "" {
		item.Note = "can run on your machine: " + what
	}
	return item
}
