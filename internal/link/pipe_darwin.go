package link

import "os"

func enlargePipe(*os.File) {}
