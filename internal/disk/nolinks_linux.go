package disk

import "golang.org/x/sys/unix"

// onlyToPassThrough opens a folder without the right to list it, which a user may lack for /home.
const onlyToPassThrough = unix.O_DIRECTORY | unix.O_PATH
