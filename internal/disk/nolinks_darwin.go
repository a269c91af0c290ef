package disk

import "golang.org/x/sys/unix"

const onlyToPassThrough = unix.O_DIRECTORY
