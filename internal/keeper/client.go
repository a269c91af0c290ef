package keeper

import (
	"encoding/json"
	"net"

	"agentbox/internal/activity"
)

// Client is one connection to a keeper, for one call. On the host, all that comes from it is untrusted.
type Client struct{ net.Conn }

func call[T any](c Client, r request, handle func(T) bool) error {
	if err := json.NewEncoder(c).Encode(r); err != nil {
		return err
	}
	return readEach(linesOf(c), handle)
}

// Watch calls handle with the status, and again at each change, until that returns false or the connection ends.
func (c Client) Watch(handle func(Status) bool) error { return call(c, request{Op: opWatch}, handle) }

// Look is Watch for the screen.
func (c Client) Look(handle func(Picture) bool) error { return call(c, request{Op: opLook}, handle) }

// Send gives the agent its next prompt.
func (c Client) Send(prompt Prompt) (receipt Receipt, err error) {
	err = call(c, request{Op: opSend, Prompt: prompt}, func(answer Receipt) bool {
		receipt = answer
		return false
	})
	return receipt, err
}

// Details asks once.
func (c Client) Details() (details Details, err error) {
	err = call(c, request{Op: opDetails}, func(answer Details) bool {
		details = answer
		return false
	})
	return details, err
}

// Tell passes on a hook's event, and returns when the keeper has taken it.
func (c Client) Tell(event activity.Event) error {
	return call(c, request{Op: opHook, Event: event}, func(struct{}) bool { return false })
}

// View joins the terminal. From then on, reading the connection gives the screen and all later output.
func (c Client) View(rows, columns int) error {
	return json.NewEncoder(c).Encode(request{Op: opView, Size: Input{Rows: rows, Columns: columns}})
}

// Type sends keys or a new size, after View.
func (c Client) Type(input Input) error { return json.NewEncoder(c).Encode(input) }
