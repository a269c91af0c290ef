package link

import "os"

func widen(*os.File) {}
