package devcontainer

import (
	"path/filepath"
	"testing"

	"agentbox/internal/disk"
)

func TestControlOfTheNetworkMeansANetworkOfItsOwn(t *testing.T) {
	granted := func(Ask) bool { return true }
	for _, c := range []struct {
		config string
		inputs Inputs
		want   string
	}{
		{`{"privileged": true}`, Inputs{Granted: granted}, "bridge"},
		{`{}`, Inputs{Granted: granted, Label: `[{"privileged": true}]`}, "bridge"},
		{`{"runArgs": ["--privileged"]}`, Inputs{Granted: granted}, "bridge"},
		{`{"capAdd": ["cap_net_admin"]}`, Inputs{Granted: granted}, "bridge"},
		{`{"runArgs": ["--cap-add=NET_RAW,NET_ADMIN"]}`, Inputs{Granted: granted}, "bridge"},
		{`{"capAdd": ["SYS_PTRACE"]}`, Inputs{Granted: granted}, ""},
		{`{"privileged": true}`, Inputs{}, ""},
		{`{"privileged": true}`, Inputs{Granted: granted, Isolated: true}, ""},
		{`{"privileged": true, "runArgs": ["--net=host"]}`, Inputs{Granted: granted}, "host"},
	} {
		project := disk.Real(t.TempDir())
		path := filepath.Join(project, folder, "devcontainer.json")
		if err := disk.Write(path, []byte(c.config), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := Open(project, path, nil)
		if err != nil {
			t.Fatal(err)
		}
		if setup, err := file.Resolve(c.inputs); err != nil || setup.Network != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.config, setup.Network, err, c.want)
		}
	}
}
