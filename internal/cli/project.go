package cli

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"agentbox/internal/agent"
	"agentbox/internal/config"
	"agentbox/internal/disk"
	"agentbox/internal/gateway"
	"agentbox/internal/lists"
	"agentbox/internal/trust"
	"agentbox/internal/ui"
)

// projectFlags are the flags in a project's .agentbox/default-flags.
type projectFlags struct {
	checkout    string
	assignments []assignment
}

func (p projectFlags) file() string { return filepath.Join(p.checkout, config.ProjectFlagsFile) }

// readProjectFlags reads the file of the user's checkout around dir. A path in that file starts at the checkout's root.
func (a *app) readProjectFlags(ctx context.Context, session flagSet, dir string) (p projectFlags, err error) {
	l, err := a.launcher()
	if err != nil {
		return p, nil //nolint:nilerr // without a current folder there is no project, and a command that needs one says so
	}
	if dir != "" {
		l.Dir = disk.Real(dir)
	}
	if p.checkout = l.UsersCheckout(ctx); p.checkout == "" {
		return p, nil
	}
	if p.assignments, err = session.layered().fromFile(p.file()); err != nil {
		return p, err
	}
	for i, given := range p.assignments {
		name, fromRoot := given.flag.Name, filepath.Join(p.checkout, given.value)
		switch {
		case strings.HasPrefix(name, "trust-") && given.value != "false":
			return p, ui.Usage("%s: a project cannot give itself --%s", given.origin, name).Hint("remove that line")
		case given.value == "" || strings.ContainsAny(given.value[:1], "/~$"):
		case name == "mount":
			p.assignments[i].value = p.checkout + "/" + given.value
		case name == "image" && disk.Exists(fromRoot) && (given.value[0] == '.' || !disk.IsDir(fromRoot)),
			name == "devcontainer" && strings.ContainsAny(given.value, "./") && disk.Exists(fromRoot):
			p.assignments[i].value = fromRoot
		}
	}
	p.assignments = effective(p.assignments)
	return p, nil
}

var (
	// toolFlags choose a box's tools, or hide something from it. A project may give them any value.
	toolFlags = strings.Fields("preset apt with hooks block-folder")
	// confiningValues are the values with which a flag can only confine a box further.
	confiningValues = strings.Fields(`--safe=true --strict=true --no-lifecycle=true --no-devcontainer=true --no-setup=true --history=none --net=none
		--ssh=false --privileged=false --mount-docker-socket=false --sudo=false --real-keys=false --learn=false --npm-auth=false
		--composer-auth=false --dangerously-skip-permissions=false --no-git-worktree=false
		--ssh-agent=false --auto-ports=false --no-browser=true --no-paste=true
		--trust-mcp=false --trust-devcontainer=false --trust-allowlist=false --trust-project=false`)
	// notInSafeBoxes are the values that a safe box refuses. They are left out of a project's flags, so that such a box still starts.
	notInSafeBoxes = strings.Fields("--ssh=true --ssh-agent=true --privileged=true --mount-docker-socket=true --sudo=true --net=host")
)

// needsConsent is false for a flag that chooses the box's tools, or confines the box at least as much as the user's own settings do.
// Any other flag needs consent, which includes each flag that a later release adds.
func (p projectFlags) needsConsent(given assignment, own []assignment, safe bool) bool {
	name, usersValue := given.flag.Name, valueOf(own, given.flag.Name)
	if slices.Contains(toolFlags, name) || slices.Contains(confiningValues, given.token()) || hasToken(own, given.token()) {
		return false
	}
	switch name {
	case "agent": // an agent brings its key or login into the box
		return usersValue == agent.None
	case "image", "devcontainer":
		return p.mayLeadOutside(given.value) || name == "devcontainer" && hasToken(own, "--no-devcontainer=true")
	case "gate":
		return given.value != "true" || usersValue != ""
	case "net":
		return given.value != gateway.ModeAllowlist || usersValue == gateway.ModeNone
	case "memory", "cpus":
		limit, usersLimit := limitOf(name, given.value), limitOf(name, usersValue)
		return limit <= 0 || usersLimit > 0 && limit > usersLimit || usersValue == "" && safe // a safe box has limits of its own
	}
	return true
}

// mayLeadOutside is false for an image's name, a devcontainer's name, and a path that readProjectFlags has found in the checkout.
func (p projectFlags) mayLeadOutside(value string) bool {
	if strings.ContainsAny(value, "$~") {
		return true
	}
	if filepath.IsAbs(value) {
		return !disk.IsWithin(p.checkout, disk.Real(value))
	}
	// Any other path would be relative to the current folder, which need not be in the checkout.
	return strings.HasPrefix(value, ".") || strings.Contains(value, "..") || disk.Exists(value) && !disk.IsDir(value)
}

// limitOf returns a value of --memory or --cpus as a number, which is not above 0 if there is no limit.
func limitOf(flagName, value string) float64 {
	var bytes memory
	var cores cpus
	if flagName == "memory" {
		_ = bytes.UnmarshalText([]byte(value))
		return float64(bytes)
	}
	_ = cores.UnmarshalText([]byte(value))
	return float64(cores)
}

// valueOf returns a flag's last value, or "".
func valueOf(assignments []assignment, name string) (value string) {
	for _, given := range assignments {
		if given.flag.Name == name {
			value = given.value
		}
	}
	return value
}

func hasToken(assignments []assignment, token string) bool {
	return slices.ContainsFunc(assignments, func(given assignment) bool { return given.token() == token })
}

// admitProjectFlags returns those of a project's flags that apply. below holds the flags of the user's file, which the project's
// override, and above holds the variables and the command line, which override the project's.
// It asks for consent only if the command is going to launch a box.
func (a *app) admitProjectFlags(ctx context.Context, p projectFlags, below, above []assignment, isTask, launches bool) ([]assignment, error) {
	all, own := effective(slices.Concat(below, p.assignments, above)), effective(slices.Concat(below, above))
	safe := isTask || hasToken(own, "--safe=true")
	var inForce, needingConsent []assignment
	for _, given := range p.assignments {
		switch {
		case !slices.Contains(all, given), isTask && slices.Contains(notInTasks, given.token()):
		case (isTask || safe && hasToken(all, "--safe=true")) && slices.Contains(notInSafeBoxes, given.token()):
			a.Say("%s: %s is left out of a safe box", given.origin, given.spelling())
		case p.needsConsent(given, own, safe):
			needingConsent = append(needingConsent, given)
			inForce = append(inForce, given)
		default:
			inForce = append(inForce, given)
		}
	}
	if len(needingConsent) == 0 {
		return inForce, nil
	}
	repeated := a.consentHandled
	a.consentHandled = true
	launches = launches && !repeated && !hasToken(own, "--dry-run=true")
	granted, err := a.obtainConsent(ctx, p.file(), needingConsent, hasToken(own, "--trust-project=true"), launches)
	if granted || err != nil {
		return inForce, err
	}
	if !repeated {
		a.Warn("these flags of the project are left out for lack of consent (--trust-project gives it):")
		a.listProjectFlags(needingConsent)
	}
	return lists.Without(inForce, needingConsent), nil
}

// obtainConsent remembers a yes for each flag with its value, so a changed line is asked about again.
func (a *app) obtainConsent(ctx context.Context, file string, needingConsent []assignment, trusted, launches bool) (granted bool, err error) {
	consent, err := trust.LoadConsent(a.dirs.State, file)
	if err != nil {
		return false, err
	}
	ids := lists.Map(needingConsent, func(one assignment) string { return disk.Digest(one.token()) })
	yes, known := consent.Answer(ids)
	switch {
	case yes || known && !trusted:
		return yes, nil
	case !launches || !trusted && !a.CanAsk():
		return trusted, nil
	}
	answer := "yes"
	if trusted {
		a.Say("because of --trust-project, this project's boxes get these flags:")
		a.listProjectFlags(needingConsent)
	} else {
		a.Say("this project asks for more than your own settings give a box:")
		a.listProjectFlags(needingConsent)
		if answer, err = a.Choose(ctx, "allow this? Without it the box still starts.", "no", "yes", "never"); err != nil || answer == "no" {
			return false, err
		}
	}
	if answer == "yes" {
		consent.Granted, consent.Refused = lists.Union(consent.Granted, ids...), lists.Without(consent.Refused, ids)
	} else {
		consent.Granted, consent.Refused = lists.Without(consent.Granted, ids), lists.Union(consent.Refused, ids...)
	}
	return answer == "yes", consent.Save()
}

// listProjectFlags never shortens the list, since the user agrees to all of it.
func (a *app) listProjectFlags(flags []assignment) {
	for _, one := range flags {
		a.Detail("- %s (%s)", ui.EscapeLine(one.spelling()), one.origin)
	}
}
