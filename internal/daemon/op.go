package daemon

import (
	"context"
	"encoding/json"
	"time"

	"agentbox/internal/link"
)

// Op is an operation of a service, with the types of its question and its answer.
type Op[In, Out any] string

type handler func(ctx context.Context, body json.RawMessage) (json.RawMessage, error)

// Serve registers the daemon's handler for the operation. The handler's context ends when the client hangs up or the daemon exits.
func (o Op[In, Out]) Serve(s *Server, answer func(context.Context, In) (Out, error)) {
	s.handlers[string(o)] = func(ctx context.Context, body json.RawMessage) (json.RawMessage, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, err
		}
		out, err := answer(ctx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
}

func (o Op[In, Out]) request(in In) request {
	body, _ := json.Marshal(in)
	return request{Op: string(o), Body: body}
}

// Call sends the operation to the daemon and waits for the answer.
func (o Op[In, Out]) Call(ctx context.Context, c Client, in In) (out Out, err error) {
	answer, err := c.send(ctx, o.request(in))
	if err == nil {
		err = json.Unmarshal(answer.Body, &out)
	}
	return out, err
}

// Brief is Call for what the daemon answers at once.
func (o Op[In, Out]) Brief(c Client, in In) (Out, error) {
	ctx, cancel := briefContext()
	defer cancel()
	return o.Call(ctx, c, in)
}

// Tell sends the operation without waiting for an answer. It does nothing if the daemon is down.
func (o Op[In, Out]) Tell(c Client, in In) {
	if conn, err := link.DialAt(c.Path("socket")); err == nil {
		_ = conn.SetDeadline(time.Now().Add(100 * time.Millisecond))
		_ = json.NewEncoder(conn).Encode(o.request(in))
		_ = conn.Close()
	}
}
