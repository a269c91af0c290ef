package spec

// checkNote finds out whether the agent can be given a note that replaces nothing of the user's.
func (r *Resolver) checkNote() error {
	of := &r.Agent
	of.TakesNote = r.Command.StartsAgent && of.Note.Suits(r.Command.Args, r.Command.Env)
	if !of.TakesNote || len(of.Folders) == 0 {
		return nil
	}
	folder := of.Folders[0].OnHost(r.Dirs.Home)
	if own := r.Policy.Folders; own != nil {
		folder = of.Folders[0].In(own.Agent)
	}
	of.TakesNote = !of.Note.ReplacesSetting(folder, r.Box.Project)
	return nil
}
