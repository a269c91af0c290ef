// Package configs holds commented templates of the settings files.
package configs

import "embed"

// Templates are the files that `agentbox config init` writes.
//
//go:embed default-flags auto_envs.conf default_mounts.conf pre_start.sh
var Templates embed.FS
