package watchui

import (
	"agentbox/launcher"
	"context"
)

func Run(context.Context, *launcher.Launcher, bool) error { return nil }
