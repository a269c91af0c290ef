package git

import (
	"slices"
	"strings"
)

// dataSettings are the settings that a sealed git gets as they are. None of them names a program. A "*" stands for any subsection.
var dataSettings = strings.Fields(`
	core.repositoryformatversion core.sharedrepository core.logallrefupdates core.abbrev core.quotepath core.usereplacerefs
	core.compression core.loosecompression core.bigfilethreshold core.createobject core.fsync core.fsyncmethod
	core.filemode core.ignorecase core.precomposeunicode core.symlinks core.protecthfs core.protectntfs
	core.autocrlf core.eol core.safecrlf core.checkroundtripencoding core.excludesfile core.attributesfile
	core.trustctime core.checkstat core.preloadindex core.untrackedcache core.splitindex core.commentchar core.commentstring
	core.sparsecheckout core.sparsecheckoutcone sparse.expectfilesoutsideofpatterns
	index.sparse index.version index.skiphash index.threads feature.manyfiles checkout.workers
	user.name user.email user.useconfigonly author.name author.email committer.name committer.email i18n.commitencoding
	commit.cleanup diff.algorithm diff.renamelimit rerere.autoupdate
	merge.ff merge.log merge.branchdesc merge.suppressdest merge.autostash merge.conflictstyle
	merge.renames merge.renamelimit merge.directoryrenames merge.renormalize branch.*.description
	filter.lfs.required lfs.storage lfs.fetchinclude lfs.fetchexclude`)

// signingSettings let git sign the commit of a merge. They are passed on together, or not at all.
var signingSettings = strings.Fields(`commit.gpgsign user.signingkey gpg.format gpg.program gpg.*.program gpg.ssh.defaultkeycommand`)

// fetchSettings let a partial clone fetch the objects that it lacks.
var fetchSettings = strings.Fields(`
	remote.*.url remote.*.promisor remote.*.partialclonefilter url.*.insteadof protocol.version protocol.*.allow
	http.proxy http.*.proxy http.sslcainfo http.*.sslcainfo http.sslbackend http.extraheader http.*.extraheader
	credential.username credential.*.username credential.usehttppath credential.*.usehttppath
	credential.helper credential.*.helper core.sshcommand ssh.variant`)

// Of the signing and fetch settings, programSettings name a program, and commandSettings hold a line for the shell.
var (
	programSettings = []string{"gpg.program", "gpg.*.program"}
	commandSettings = []string{"gpg.ssh.defaultkeycommand", "credential.helper", "credential.*.helper", "core.sshcommand"}
)

// harmlessMergeOptions are those of branch.NAME.mergeOptions that neither run a strategy program nor keep a merge from being committed.
var harmlessMergeOptions = []string{"--ff", "--no-ff", "--ff-only", "--log", "--no-log", "--signoff", "--autostash", "--no-autostash"}

// is reports whether the setting has one of these keys.
func (s setting) is(keys ...string) bool {
	first, last := strings.Index(s.key, "."), strings.LastIndex(s.key, ".")
	return slices.Contains(keys, s.key) || last > first && slices.Contains(keys, s.key[:first]+".*"+s.key[last:])
}

// mayRunFileIn reports whether the setting could have git run a file in the folders.
func (s setting) mayRunFileIn(project folders) bool {
	leadsThere := func(word string) bool { return strings.Contains(word, "/") && project.mayHold(word) }
	switch {
	case s.is(programSettings...):
		return leadsThere(s.value)
	case s.is(commandSettings...):
		// A shell line can name a file without a slash, as `sh sign.sh` does. A global setting serves all of the user's
		// repositories, so it cannot rely on this project's files. A setting of this repository can.
		ownLine := s.scope == "local" || s.scope == "worktree"
		words := strings.FieldsFunc(s.value, func(r rune) bool { return strings.ContainsRune(" \t!'\";|&()", r) })
		return ownLine || slices.ContainsFunc(words, leadsThere)
	}
	return false
}

// signsWithFileIn reports whether signing a commit could run a file in the folders.
func (c Config) signsWithFileIn(project folders) bool {
	return slices.ContainsFunc(c, func(s setting) bool { return s.is(signingSettings...) && s.mayRunFileIn(project) })
}

// SkipsSigning reports whether the user signs commits, and a sealed git will not, because the signing program may lie in the project.
func (g Git) SkipsSigning(config Config) bool {
	return config.Bool("commit.gpgsign") && config.signsWithFileIn(projectFolders(g.dir, commonDirOf(g.gitDir)))
}

// harmless returns the settings for a sealed git.
func (c Config) harmless(project folders) (kept Config) {
	signs := !c.signsWithFileIn(project)
	fetches := c.Get("extensions.partialclone") != "" || len(c.Subsections("remote", "promisor")) > 0
	usualLFS := !slices.Contains(c.Filters(), "lfs")
	for _, s := range c {
		keep := false
		switch {
		case s.is("core.repositoryformatversion") || strings.HasPrefix(s.key, "extensions."):
			// These say how the repository is stored. The one exception would add a second config file.
			keep = s.scope == "local" && s.key != "extensions.worktreeconfig"
		case s.is(dataSettings...):
			keep = true
		case s.is(signingSettings...):
			keep = signs
		case s.is(fetchSettings...):
			keep = fetches && !s.mayRunFileIn(project)
		case s.key == "filter.lfs.clean", s.key == "filter.lfs.smudge", s.key == "filter.lfs.process":
			keep = usualLFS
		case s.is("rerere.enabled"):
			// Git reuses resolutions if it has a folder for them. If this setting were on, git would make that folder in the temporary view.
			keep = !c.Bool(s.key)
		case s.is("branch.*.mergeoptions"):
			options := slices.DeleteFunc(strings.Fields(s.value), func(option string) bool { return !slices.Contains(harmlessMergeOptions, option) })
			s.value = strings.Join(options, " ")
			keep = s.value != ""
		}
		if keep {
			kept = append(kept, s)
		}
	}
	return kept
}

// text writes the settings as a config file.
func (c Config) text() string {
	var text strings.Builder
	for _, s := range c {
		text.WriteString(ConfigLines(s.key, s.value))
	}
	return text.String()
}
