package driver

import (
	"net"

	"agentbox/internal/activity"
	"agentbox/internal/keeper"
)

// keeperSocket is the path of the socket of the keeper that the driver runs under.
type keeperSocket string

// call makes one call on a connection of its own.
func (path keeperSocket) call(use func(keeper.Client) error) error {
	conn, err := net.Dial("unix", string(path))
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(keeper.Client{Conn: conn})
}

func (path keeperSocket) tell(event activity.Event) error {
	return path.call(func(client keeper.Client) error { return client.Tell(event) })
}

// note sets the box's last message. A headless task does not depend on the keeper, so an error is ignored.
func (path keeperSocket) note(text string) {
	_ = path.tell(activity.Event{Kind: activity.Noted, Text: activity.Activity{Message: text}.Checked().Message})
}

func (path keeperSocket) send(prompt keeper.Prompt) (receipt keeper.Receipt, err error) {
	err = path.call(func(client keeper.Client) (err error) {
		receipt, err = client.Send(prompt)
		return err
	})
	return receipt, err
}

func (path keeperSocket) details() (details keeper.Details, err error) {
	err = path.call(func(client keeper.Client) (err error) {
		details, err = client.Details()
		return err
	})
	return details, err
}
