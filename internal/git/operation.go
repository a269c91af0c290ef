package git

import (
	"context"
	"path/filepath"

	"agentbox/internal/disk"
)

// Operation is a git subcommand that can stop halfway: "merge", "rebase", "am", "cherry-pick" or "revert".
// Each takes --continue and --abort.
type Operation string

// OperationIn returns the unfinished operation that the files of a git dir show, or "". It does not run git.
func OperationIn(gitDir string) Operation {
	markers := []struct {
		file      string
		operation Operation
	}{
		{"rebase-apply/applying", "am"}, {"rebase-apply", "rebase"}, {"rebase-merge", "rebase"}, {"MERGE_HEAD", "merge"},
		{"REVERT_HEAD", "revert"}, {"CHERRY_PICK_HEAD", "cherry-pick"}, {"sequencer/todo", "cherry-pick"},
	}
	for _, marker := range markers {
		if disk.Exists(filepath.Join(gitDir, marker.file)) {
			return marker.operation
		}
	}
	return ""
}

// Operation returns the checkout's unfinished operation, or "". Call it on the result of InCheckout.
func (g Git) Operation(ctx context.Context) Operation {
	operation := OperationIn(g.gitDir)
	// With reftable, a stopped pick or revert leaves only its message as a file.
	if operation != "" || !disk.Exists(filepath.Join(g.gitDir, "MERGE_MSG")) {
		return operation
	}
	if picked, _ := g.Commit(ctx, "CHERRY_PICK_HEAD"); picked != "" {
		return "cherry-pick"
	}
	if reverted, _ := g.Commit(ctx, "REVERT_HEAD"); reverted != "" {
		return "revert"
	}
	return ""
}

// Conflicts lists the paths that the index holds as unmerged.
func (g Git) Conflicts(ctx context.Context) ([]string, error) {
	return g.Fields(ctx, "diff-files", "-z", "--name-only", "--diff-filter=U", "--ignore-submodules=dirty")
}
