package image

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/ui"
)

// AgentDir is where WithPrograms puts the agent. Its usual place is in the home folder, which a volume hides.
const AgentDir = layerDir + "/agent"

// AgentInstall says how to install an agent in an image.
type AgentInstall struct {
	Name string
	// Script runs with Args in the built-in image, and fills Folder.
	Script string
	Args   []string
	Folder string
	// Refresh installs the agent again, to get its latest release.
	Refresh bool
}

// WithPrograms returns an image that has the guest's folder and the agent, which may be nil, on top of one that is ready.
func (b *Builder) WithPrograms(ctx context.Context, base Image, guestDir string, agent *AgentInstall) (Image, error) {
	baseID, err := b.imageID(ctx, base.Tag)
	if err != nil { // somebody has removed it since it was built
		base.Ready = false
		if base, err = b.Ensure(ctx, base, false); err != nil {
			return base, err
		}
		if baseID, err = b.imageID(ctx, base.Tag); err != nil {
			return base, err
		}
	}
	// The agent comes first, since it is larger than the guest and changes less often.
	dockerfile, agentID := "FROM "+base.Tag+"\n", ""
	if agent != nil {
		var installed string
		if installed, agentID, err = b.installAgent(ctx, *agent); err != nil {
			return base, err
		}
		dockerfile = fmt.Sprintf("FROM %s AS agent\n%sCOPY --from=agent %s %s\n", installed, dockerfile, agent.Folder, AgentDir)
		link := `mkdir -p "$0" && rm -rf "$0" && ln -s ` + AgentDir + ` "$0"`
		dockerfile += fmt.Sprintf("USER 0:0\n%sUSER %s\n", runLine("/bin/sh", "-c", link, agent.Folder), b.User)
	}
	dockerfile += fmt.Sprintf("COPY --chown=%s guest/ %s/\n", b.User, config.BoxGuest)
	base.Tag = layerName + disk.HashName(dockerfile, baseID, agentID, guestDir)
	added := job{tag: base.Tag, source: FromText("agentbox", dockerfile), folders: []folder{{name: "guest", dir: guestDir}}, offline: true}
	return base, b.buildOnce(ctx, added, "the image with agentbox and the agent in it", "-v shows the whole build")
}

// installAgent returns the tag and the id of an image that has the agent.
func (b *Builder) installAgent(ctx context.Context, agent AgentInstall) (tag, id string, err error) {
	builtIn, err := b.Lookup(b.BuiltIn)
	if err != nil {
		return "", "", err
	}
	dockerfile := "FROM " + builtIn.Tag + "\nCOPY install.sh /tmp/\n" + runLine(append([]string{Bash, "/tmp/install.sh"}, agent.Args...)...)
	tag = sourceName + disk.HashName(dockerfile, agent.Script)
	if id, err = b.imageID(ctx, tag); err == nil && !agent.Refresh {
		return tag, id, nil
	}
	if _, err := b.EnsureBuiltIn(ctx); err != nil {
		return "", "", err
	}
	install := job{tag: tag, source: FromText(agent.Name, dockerfile), files: []file{{"install.sh", agent.Script}}, noCache: agent.Refresh}
	if err := b.buildOnce(ctx, install, "an image with "+agent.Name, "check the network, HTTPS_PROXY and npm's registry"); err != nil {
		return "", "", err
	}
	id, err = b.imageID(ctx, tag)
	return tag, id, err
}

// runLine returns a Dockerfile's line in which no shell reads the words.
func runLine(words ...string) string {
	list, _ := json.Marshal(words)
	return "RUN " + string(list) + "\n"
}

// imageID fails for an image that the engine does not have.
func (b *Builder) imageID(ctx context.Context, tag string) (string, error) {
	found, err := b.Backend.FindImage(ctx, tag)
	if found == nil {
		return "", cmp.Or(err, error(ui.Fail("the image %s has just been removed", tag)))
	}
	return found.ID, nil
}
