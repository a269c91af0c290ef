package policy

import (
	"slices"
	"strings"
)

// program names a group of programs and the function that judges them.
type program struct {
	// shimmed lists the programs that get a shim. The others are judged only as part of another command: whatever they start reaches the
	// shims anyway.
	shimmed, others string
	judge           func(call)
}

const harmlessPrograms = `: true false echo printf test [ ls stat file du df pwd cd which type whereis basename dirname realpath readlink wc
	tree export alias exit return printenv date sleep id whoami uname ps pgrep mktemp`

func programs() []program {
	return slices.Concat(filePrograms(), wrapperPrograms(), networkPrograms(), databasePrograms(), toolPrograms(), systemPrograms())
}

func filePrograms() []program {
	return []program{
		{"", harmlessPrograms, call.harmless},
		{"rm rmdir unlink shred srm trash trash-put", "rimraf del-cli grm", call.remove},
		{"mv cp ln install", "ditto", call.copy},
		{"tee truncate", "touch mkdir mkfifo sponge", call.write},
		{"chmod chown chgrp chattr chflags setfacl", "", call.changeMode},
		{"dd", "", call.dd},
		{"find", "gfind", call.findFiles},
		{"", "fd fdfind", call.fd},
		{"sed", "gsed", call.sed},
		{"tar zip unzip", "gtar bsdtar 7z", call.archive},
		{"", "gzip gunzip bzip2 xz zstd", call.compress},
		{"cat head tail less more base64 xxd strings", "tac nl od hexdump bat cut sort uniq diff cmp paste rev", call.show},
		{"grep", "egrep fgrep rg ag ack", call.search},
		{"", "jq yq", call.query},
		{"", "vi vim nvim nano emacs ed ex patch", call.edit},
	}
}

func wrapperPrograms() []program {
	return []program{
		{"sudo doas pkexec su run0", "runuser gosu sudoedit", call.asRoot},
		{"", "sh bash dash zsh ksh ash fish", call.shell},
		{"", "source .", call.source},
		{"", "eval trap watch", call.eval},
		{"", "env", call.env},
		{"", "xargs parallel", call.xargs},
		{"", `command builtin exec nohup nice ionice time timeout gtimeout stdbuf setsid flock taskset chrt caffeinate busybox strace ltrace
			unshare nsenter chroot script unbuffer cross-env dotenv systemd-run xvfb-run fakeroot proxychains torsocks chronic corepack`, call.wrap},
		{"", "tmux screen nix-shell mise direnv doppler", call.embeddedCommand},
		{"npx bunx pnpx", "uvx", call.runPackage},
		{"", "python pypy node nodejs perl ruby php lua osascript awk gawk mawk pwsh", call.interpret},
	}
}

func networkPrograms() []program {
	return []program{
		{"git", "", call.git},
		{"gh glab", "hub", call.codeHost},
		{"curl", "", call.curl},
		{"wget", "", call.wget},
		{"http https xh", "aria2c lynx w3m", call.httpie},
		{"nc ncat netcat telnet socat", "openssl", call.rawConnection},
		{"", "ping dig nslookup host whois traceroute", call.lookUp},
		{"ssh", "", call.ssh},
		{"scp sftp rsync", "", call.copyRemotely},
		{"mosh ftp lftp tftp ssh-copy-id sshfs rsh rclone ngrok cloudflared", "sshpass autossh nmap ansible ansible-playbook", call.remote},
		{"sendmail mail mailx mutt neomutt msmtp ssmtp swaks", "s-nail sendemail", call.mail},
	}
}

func databasePrograms() []program {
	return []program{
		{"psql", "pgcli", call.psql},
		{"mysql mariadb", "mycli", call.mysql},
		{"sqlite3 duckdb", "sqlite litecli", call.sqlite},
		{"redis-cli valkey-cli", "", call.redis},
		{"mongosh mongo", "", call.mongo},
		{`dropdb createdb dropuser createuser pg_restore mysqladmin mysqlimport mongorestore mongoimport sqlcmd cqlsh clickhouse-client
			pg_dump pg_dumpall mysqldump mongodump`, "sqlplus usql pg_resetwal", call.databaseTool},
		{"prisma alembic flyway liquibase", "rails rake knex sequelize sequelize-cli typeorm drizzle-kit diesel sqlx dbmate goose " +
			"django-admin manage.py artisan", call.migrate},
	}
}

func toolPrograms() []program {
	return []program{
		{"npm pnpm yarn bun cargo gem twine poetry uv hatch flit pdm mvn gradle dotnet mix",
			`deno pip pipenv pipx bundle composer go conda gradlew mvnw nuget pod lerna
			changeset vsce ovsx jsr goreleaser maturin dart flutter sbt make just np semantic-release release-it`, call.packages},
		{"apt apt-get dnf yum pacman apk zypper brew snap", "dpkg rpm port", call.systemPackages},
		{"docker podman docker-compose", "nerdctl podman-compose buildah skopeo crane", call.containers},
		{`kubectl helm terraform tofu pulumi aws gcloud gsutil az doctl fly flyctl heroku vercel netlify wrangler firebase supabase railway
			serverless cdk sam`, "oc terragrunt sls s3cmd eksctl stripe", call.cloud},
		{"security secret-tool pass gopass op bw vault gpg", "keyring gpg2 ssh-keygen ssh-add", call.keyring},
	}
}

func systemPrograms() []program {
	return []program{
		{`mkfs mkfs.ext4 mkfs.xfs mkfs.btrfs mkfs.vfat mke2fs mkswap wipefs blkdiscard fdisk sfdisk cfdisk gdisk sgdisk parted diskutil cryptsetup
			lvremove vgremove pvremove zpool zfs`, "newfs mkdosfs mkntfs hdparm nvme mdadm badblocks", call.disks},
		{"kill pkill killall", "killall5", call.kill},
		{"systemctl service launchctl", "rc-service", call.services},
		{"shutdown reboot halt poweroff", "init telinit", call.shutDown},
		{"ufw iptables ip6tables nft firewall-cmd pfctl setenforce csrutil spctl aa-disable aa-teardown auditctl",
			"aa-complain socketfilterfw fdesetup sysctl defaults", call.protection},
		{"crontab at useradd userdel usermod passwd chpasswd visudo mount umount",
			"adduser deluser groupadd groupdel chsh dscl insmod rmmod modprobe swapoff nvram networksetup", call.administer},
		{"", "agentbox", call.agentbox},
	}
}

// programOf returns the function that judges a program, or nil if the program is not known.
func programOf(name string) func(call) {
	// A version or a variant may follow the name, as in python3.13 and mkfs.ext2.
	family, _, _ := strings.Cut(strings.Replace(name, "newfs_", "newfs.", 1), ".")
	for _, name := range []string{name, strings.TrimRight(family, "0123456789")} {
		for _, p := range programs() {
			if among(name, p.shimmed) || among(name, p.others) {
				return p.judge
			}
		}
		if !among(strings.TrimRight(family, "0123456789"), "python pypy pip perl ruby php lua mkfs newfs") {
			break
		}
	}
	return nil
}

// Shimmed lists the programs that need a shim.
func Shimmed(rules []Rule) (names []string) {
	for _, p := range programs() {
		names = append(names, strings.Fields(p.shimmed)...)
	}
	for _, rule := range rules {
		if name := rule.Words[0]; rule.Bucket != Allow && !strings.ContainsAny(name, "*?[:/") && !strings.HasPrefix(name, "agentbox") {
			names = append(names, name)
		}
	}
	return names
}

func (c call) harmless() {}
