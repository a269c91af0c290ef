package gateway

import (
	"cmp"
	"slices"
	"strings"

	"agentbox/internal/ui"
)

// The network modes. The gateway has no part in ModeHost.
const (
	ModeHost      = "host"
	ModeNone      = "none"
	ModeAllowlist = "allowlist"
	ModeOpen      = "open"
)

// Registries are the public package registries, and the hosts that their clients download from.
var Registries = strings.Fields(`=registry.npmjs.org =registry.yarnpkg.com =repo.yarnpkg.com =nodejs.org =npm.jsr.io =jsr.io
	=pypi.org =files.pythonhosted.org =conda.anaconda.org =repo.anaconda.com
	packagist.org =getcomposer.org
	=proxy.golang.org =sum.golang.org
	=crates.io =index.crates.io =static.crates.io =static.rust-lang.org
	=rubygems.org =index.rubygems.org =repo.maven.apache.org =repo1.maven.org =plugins.gradle.org =api.nuget.org
	=deb.debian.org =security.debian.org archive.ubuntu.com =security.ubuntu.com =ports.ubuntu.com =dl-cdn.alpinelinux.org
	=github.com =api.github.com =codeload.github.com =objects.githubusercontent.com =release-assets.githubusercontent.com`)

// Policy says where a box may connect.
type Policy struct {
	Mode string `json:"mode"`
	// Strict is true if the user's and the project's lists do not count.
	Strict bool `json:"strict,omitempty"`
	// Groups are the fixed rules.
	Groups []Group `json:"groups,omitempty"`
	// Local may be reached whatever their addresses are.
	Local []Local `json:"local,omitempty"`
}

// Group is the rules that have one reason.
type Group struct {
	Reason string `json:"reason"`
	Rules  []Rule `json:"rules"`
}

// Local is a destination that the user has named themselves.
type Local struct {
	Destination
	Reason string `json:"reason"`
}

// These are the reasons that other packages compare with.
const (
	// ReasonOpen is for a contact that only ModeOpen allows, and ReasonUnlisted for one that a list could allow.
	ReasonOpen     = "the network is open"
	ReasonUnlisted = "not on the allowlist"
	ReasonRegistry = "a package registry"
	ReasonMirror   = "your package registry"
)

// decision is a verdict with its reason. Its zero value refuses.
type decision struct {
	allowed, local bool
	reason         string
	// fix tells how to allow what was refused.
	fix string
}

// decide judges a destination by its name alone. A refused name must never be resolved, because a DNS lookup can carry data out.
func (p Policy) decide(d Destination, lists func() []Group) decision {
	if at := slices.IndexFunc(p.Local, func(l Local) bool { return l.Port == d.Port && sameHost(l.Host, d.Host) }); at >= 0 {
		return decision{allowed: true, local: true, reason: p.Local[at].Reason}
	}
	if p.Mode != ModeAllowlist && p.Mode != ModeOpen {
		return decision{reason: "the box has no network", fix: "launch it with --net allowlist or --net open"}
	}
	groups := p.Groups
	if !p.Strict {
		groups = slices.Concat(groups, lists())
	}
	if at := slices.IndexFunc(groups, func(g Group) bool { return covers(g.Rules, d) }); at >= 0 {
		return decision{allowed: true, reason: groups[at].Reason}
	}
	switch rule := ui.Quote(strings.TrimPrefix(RuleFor(d).String(), "=")); {
	case p.Mode == ModeOpen:
		return decision{allowed: true, reason: ReasonOpen}
	case p.Strict:
		return decision{reason: ReasonUnlisted, fix: "launch the box with --allow " + rule}
	default:
		return decision{reason: ReasonUnlisted, fix: "run `agentbox net allow " + rule + "`"}
	}
}

// Reason says which rule decides about a destination.
func (p Policy) Reason(d Destination, lists func() []Group) string { return p.decide(d, lists).reason }

// MayAllow reports whether the rules allow a host, at any port that is opened for it if d has none.
func (p Policy) MayAllow(d Destination, lists func() []Group) bool {
	if d.Port == 0 && slices.ContainsFunc(p.Local, func(l Local) bool { return sameHost(l.Host, d.Host) }) {
		return true
	}
	decided := p.decide(Destination{d.Host, cmp.Or(d.Port, 443)}, lists)
	return decided.local || decided.allowed && !IsLocal(d.Host)
}
