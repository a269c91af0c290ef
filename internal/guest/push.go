package guest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"agentbox/internal/link"
	"agentbox/internal/proc"
)

func git(args ...string) (string, error) {
	return proc.Runner{}.Output(context.Background(), proc.Command{Name: "git", Args: args})
}

// remoteHelper speaks gitremote-helpers(7) on standard input and output, and has the host push.
func remoteHelper(remote string) error {
	push := link.Push{Remote: remote}
	var batch []string
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch verb, rest, _ := strings.Cut(lines.Text(), " "); {
		case verb == "capabilities":
			fmt.Print("push\noption\n\n")
		case verb == "option":
			fmt.Println(setOption(&push, rest))
		case verb == "list" && rest == "for-push":
			// What the box has last pushed is all that it knows of the remote.
			known, _ := git("for-each-ref", "--format=%(objectname) refs/heads/%(refname:lstrip=3)", "refs/remotes/"+remote+"/")
			if known != "" {
				fmt.Println(known)
			}
			fmt.Println()
		case verb == "list":
			return errors.New("a box cannot fetch or pull; it can only push its own branch, with the user's approval")
		case verb == "push":
			batch = append(batch, rest)
		case verb == "" && len(batch) > 0:
			for _, refspec := range batch {
				fmt.Println(pushOne(push, refspec))
			}
			batch = nil
			fmt.Println()
		default:
			return nil
		}
	}
	return nil
}

func setOption(push *link.Push, option string) (answer string) {
	switch name, value, _ := strings.Cut(option, " "); name {
	case "dry-run":
		push.DryRun = value == "true"
	case "cas", "force-if-includes": // the host's own lease takes their place
		push.Force = push.Force || name == "cas"
	default:
		return "unsupported"
	}
	return "ok"
}

func pushOne(push link.Push, refspec string) (status string) {
	refspec, forced := strings.CutPrefix(refspec, "+")
	source, ref, _ := strings.Cut(refspec, ":")
	push.Ref = ref
	push.Force = push.Force || forced
	var err error
	if source != "" {
		push.Commit, err = git("rev-parse", "--verify", "--end-of-options", source)
	}
	if err == nil {
		err = askHost(push)
	}
	if err != nil {
		return "error " + ref + " agentbox: " + strings.Join(strings.Fields(err.Error()), " ")
	}
	return "ok " + ref
}

func askHost(push link.Push) error {
	host, err := dialGateway()
	if err != nil {
		return err
	}
	defer host.Close()
	request, _ := json.Marshal(push)
	_, _ = host.Write(request)
	for replies := json.NewDecoder(host); ; {
		var reply link.PushReply
		err := replies.Decode(&reply)
		switch {
		case err != nil:
			return errors.New("the host did not answer, so the push may or may not have happened")
		case reply.Error != "":
			return errors.New(reply.Error)
		case reply.Done:
			return nil
		}
		for line := range strings.Lines(reply.Note) {
			fmt.Fprintln(os.Stderr, "agentbox:", strings.TrimSpace(line))
		}
	}
}
