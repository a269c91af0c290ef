package policy

import (
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	systemProcesses = `init systemd launchd kthreadd kernel_task sshd ssh dbus dbus-daemon dbus-broker systemd-journald systemd-journal
		systemd-logind systemd-udevd systemd-networkd systemd-resolved networkmanager networking cron crond rsyslog rsyslogd syslogd polkitd xorg
		xwayland gdm gdm3 gnome-shell windowserver loginwindow securityd opendirectoryd configd coreaudiod dockerd containerd agentbox-daemon`
	securityServices = "ufw firewalld nftables iptables apparmor auditd fail2ban selinux clamav-daemon falcon-sensor com.apple.alf"
)

func (c call) disks() {
	a := parse(c.args(), "-t -L -b")
	onlyReads := a.has("-l --list -p --print") && among(c.name(), "fdisk sfdisk gdisk sgdisk parted") ||
		c.name() == "wipefs" && !a.has("-a --all -o --offset") ||
		anyAmong(a.first(1), "list info status get isLuks luksDump") || c.name() == "parted" && len(a.operands) == 2 && a.operand(1) == "print"
	erases := !among(c.name(), "diskutil cryptsetup zpool zfs hdparm nvme mdadm badblocks") || a.has("-w") ||
		containsAny(strings.ToLower(strings.Join(c.args(), " ")), "erase format destroy partition zero random delete sanitize create") != ""
	image := len(a.operands) > 0 && strings.HasPrefix(c.name(), "mk") && within(c.Workspace, c.realPath(last(a.operands))) &&
		!strings.Contains(strings.Join(c.args(), ""), "/dev/")
	switch {
	case onlyReads || image:
	case erases:
		c.block("it formats or repartitions a disk")
	default:
		c.ask("it changes a disk")
	}
}

func (c call) kill() {
	switch c.name() {
	case "killall5":
		c.block("it kills all processes")
	case "kill":
		c.killByID()
	default:
		c.killByName()
	}
}

func (c call) killByID() {
	args := c.args()
	switch {
	case len(args) == 0 || among(args[0], "-l -L -0"):
		return
	case among(args[0], "-s -n --signal"):
		args = args[min(2, len(args)):]
	case args[0] != "--" && strings.HasPrefix(args[0], "-"):
		args = args[1:]
	}
	for _, word := range args {
		if process, named := strings.CutPrefix(word, processMark); named {
			c.runs("pkill", process)
			continue
		}
		id, err := strconv.Atoi(word)
		name, _ := fs.ReadFile(c.Files, "proc/"+strconv.Itoa(id)+"/comm")
		switch process := strings.ToLower(strings.TrimSpace(string(name))); {
		case err != nil:
		case id == -1:
			c.block("it kills all processes")
		case id == 1 || id == 2 || process != "ssh" && among(process, systemProcesses+" "+securityServices):
			c.block("it kills a system process: %d %s", id, process)
		}
	}
}

func (c call) killByName() {
	args := slices.DeleteFunc(slices.Clone(c.args()), func(word string) bool { return len(word) > 2 && word[0] == '-' && word == strings.ToUpper(word) })
	a := parse(args, "-u -U --user --uid -s --signal -P -g -G -t -F")
	if user := a.value("-u -U --user --uid"); len(a.operands) == 0 && user != "" {
		c.block("it kills all processes of %s", user)
	}
	for _, word := range a.operands {
		word = strings.ToLower(word)
		pattern, err := regexp.Compile(word)
		for process := range strings.FieldsSeq(systemProcesses + " " + securityServices) {
			// A short word is part of many names by chance.
			loosely := c.name() == "pkill" && err == nil && pattern.MatchString(process) && (len(word) > 4 || strings.ContainsAny(word, ".*^$") || word == "")
			if process != "ssh" && (process == word || loosely) && !among(word, "network daemon server shell") {
				c.block("it kills a system process: %s", process)
				break
			}
		}
		if among(word, "finder dock") {
			c.ask("it ends a part of your desktop")
		}
	}
}

func (c call) services() {
	a := parse(c.args(), "-t --type -p --property -n -s")
	words := strings.FieldsFunc(strings.ToLower(strings.Join(a.operands, " ")), func(r rune) bool { return r == ' ' || r == '/' })
	for i, word := range words {
		words[i] = strings.TrimSuffix(strings.TrimSuffix(word, ".service"), ".plist")
	}
	stops := anyAmong(words, "stop disable mask kill unload bootout remove")
	switch {
	case anyAmong(words[:min(1, len(words))], "poweroff reboot halt kexec rescue emergency"):
		c.shutDown()
	case stops && (anyAmong(words, securityServices) || strings.Contains(strings.Join(words, " "), "com.apple.alf")):
		c.block("it turns off security: %s", strings.Join(a.operands, " "))
	case stops && (anyAmong(words, systemProcesses) || strings.Contains(strings.Join(words, " "), "com.apple.")):
		c.block("it stops a system process: %s", strings.Join(a.operands, " "))
	case len(words) == 0 || among(words[0], "status show cat print") || c.name() == "service" && last(words) == "status" ||
		strings.HasPrefix(words[0], "list") || strings.HasPrefix(words[0], "is-"):
	default:
		c.ask("it changes a service of this machine")
	}
}

func (c call) shutDown() { c.block("it shuts the machine down") }

func (c call) protection() {
	line := strings.ToLower(strings.Join(c.args(), " "))
	a := parse(c.args(), "")
	off := containsAny(line, "disable flush reset permissive --panic-off") != ""
	switch c.name() {
	case "iptables", "ip6tables":
		off = off || a.has("-F -X") || a.has("-P --policy") && strings.Contains(line, "accept")
	case "pfctl", "auditctl":
		off = a.has("-d -D -F") || strings.HasSuffix(line, "-e 0")
	case "setenforce", "socketfilterfw":
		off = off || among(last(c.args()), "0 off")
	case "aa-disable", "aa-teardown", "aa-complain":
		off = true
	case "sysctl":
		if strings.Contains(line, "=") || a.has("-p --system") {
			c.block("it changes the kernel's settings")
		}
		return
	case "defaults":
		off = containsAny(line, "com.apple.alf lsquarantine com.apple.security") != ""
	}
	onlyReads := anyAmong(a.first(1), "status list show read") ||
		a.has("-L -S -s -l --list --status --state --list-all --getglobalstate --assess") && !off
	if onlyReads {
		return
	}
	if off {
		c.block("it turns off security: %s", brief(strings.Join(c.words, " ")))
	}
	c.ask("it changes this machine's settings, through %s", c.name())
}

func (c call) administer() {
	switch a := parse(c.args(), ""); {
	case among(c.name(), "crontab at") && a.has("-l"), c.name() == "mount" && len(a.operands) == 0 && !a.has("-a"):
	case among(c.name(), "useradd userdel usermod adduser deluser groupadd groupdel chpasswd visudo passwd"):
		c.block("it changes system files: the accounts, through %s", c.name())
	default:
		c.ask("it changes this machine's settings, through %s", c.name())
	}
}
