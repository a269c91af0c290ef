// Package desktop reaches the user's browser, clipboard and editor, through the programs that their system has for that.
package desktop

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"os"
	"runtime"
	"strings"
	"time"

	"agentbox/internal/proc"
)

// OpenLink opens an http or https link in the user's browser. It does not wait for a browser that stays in the foreground.
func OpenLink(link string) error {
	openers := []string{"wslview", "xdg-open"}
	if runtime.GOOS == "darwin" {
		openers = []string{"open"}
	}
	for _, opener := range append(strings.Split(os.Getenv("BROWSER"), ":"), openers...) {
		if opener != "" && proc.Installed(opener) {
			return startBriefly(proc.Command{Name: opener, Args: []string{link}, Dir: "/", OwnSession: true})
		}
	}
	return errors.New("the user's machine has no program that opens links")
}

// startBriefly starts a program, and reports a failure that comes within a second.
func startBriefly(command proc.Command) error {
	process, err := proc.Runner{}.Start(context.Background(), command)
	if err != nil {
		return err
	}
	exited := make(chan int, 1)
	go func() {
		status, _ := process.Wait()
		exited <- status
	}()
	select {
	case status := <-exited:
		if status != 0 {
			return &proc.ExitError{Name: command.Name, Status: status}
		}
	case <-time.After(time.Second):
	}
	return nil
}

const pngSignature = "\x89PNG\r\n\x1a\n"

// ClipboardImage returns the clipboard's image as a PNG, or nil if the clipboard has none.
func ClipboardImage(ctx context.Context) []byte {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	read := func(name string, args ...string) []byte {
		var output bytes.Buffer
		if (proc.Runner{}).Run(ctx, proc.Command{Name: name, Args: args, Dir: "/", Stdout: &output, OwnSession: true}) != nil {
			return nil
		}
		return output.Bytes()
	}
	var image []byte
	switch {
	case runtime.GOOS == "darwin":
		image = fromAppleScript(read("osascript", "-e", "the clipboard as «class PNGf»"))
	case os.Getenv("WAYLAND_DISPLAY") != "" && proc.Installed("wl-paste"):
		image = read("wl-paste", "--no-newline", "--type", "image/png")
	case os.Getenv("DISPLAY") != "":
		image = read("xclip", "-selection", "clipboard", "-target", "image/png", "-out")
	}
	// xclip as the clipboard's owner gives its text for any type that is asked for.
	if !bytes.HasPrefix(image, []byte(pngSignature)) {
		return nil
	}
	return image
}

// fromAppleScript decodes the way in which osascript prints binary data: «data PNGf89504E47…».
func fromAppleScript(printed []byte) []byte {
	digits := strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(string(printed)), "«data PNGf"), "»")
	data, _ := hex.DecodeString(digits)
	return data
}

// Notify shows a notification. The texts are arguments, and never part of a script or of markup.
func Notify(ctx context.Context, title, text string) error {
	// notify-send reads backslashes as escapes, and the daemons read the body as markup.
	body := strings.NewReplacer(`\`, `\\`, "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	command := proc.Command{Name: "notify-send", Args: []string{"--app-name=agentbox", "--", title, body}}
	if runtime.GOOS == "darwin" {
		const script = "on run argv\ndisplay notification (item 3 of argv) with title (item 1 of argv) subtitle (item 2 of argv)\nend run"
		command = proc.Command{Name: "osascript", Args: []string{"-e", script, "agentbox", title, text}}
	}
	return proc.Runner{}.Run(ctx, command)
}
