package gateway

import (
	"errors"
	"io"
	"sync/atomic"

	"agentbox/internal/link"
)

// upload sends a request to the server while the answer is being read.
type upload struct {
	// done is closed when the upload no longer reads from the client. Read whole only after that.
	done  chan struct{}
	whole bool
	// stray is set if the body has carried a placeholder that must not go to this server.
	stray atomic.Pointer[strayPlaceholder]
}

// startUpload also passes on the end of the client's connection, if that comes in place of the next request.
// That is how a server learns that nobody listens to its event stream any more.
func startUpload(request *request, client, server *conn, tally *tally, foreign []Secret) *upload {
	u := &upload{done: make(chan struct{})}
	go func() {
		err := send(request, client, server, tally, foreign)
		if stray, found := errors.AsType[strayPlaceholder](err); found {
			u.stray.Store(&stray)
		}
		u.whole = err == nil
		var next *arrival
		if u.whole {
			next = client.next()
		}
		close(u.done)
		if u.whole {
			<-next.done
			err = next.err
		}
		switch {
		case err == nil, errors.Is(err, errNotTaken): // the server may have answered early, and that answer is still to be read
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			_ = server.CloseWrite()
		default:
			link.Abort(server)
		}
	}()
	return u
}

func send(request *request, client, server *conn, tally *tally, foreign []Secret) error {
	if _, err := io.WriteString(serverWriter{server}, request.head.String()); err != nil {
		return err
	}
	content := request.body(client)
	wire := io.Writer(countedWriter{serverWriter{server}, &tally.sent})
	if !content.chunked {
		return content.copy(wire, &placeholderWatch{secrets: foreign})
	}
	// The first watch stops a placeholder before it passes. The second finds one that is split between chunks.
	wire = io.MultiWriter(&placeholderWatch{secrets: foreign}, wire)
	if err := content.copy(wire, &placeholderWatch{secrets: foreign}); err != nil {
		return err
	}
	trailers, err := readHead(client)
	if err != nil {
		return err
	}
	if _, err := parseRequest(append(head{"POST / HTTP/1.1\r\n"}, trailers...)); err != nil {
		return err
	}
	_, err = io.WriteString(wire, trailers.withCRLF().String())
	return err
}

// finishes waits for an upload that outlasts its answer, and reports whether all of the request was sent.
func (u *upload) finishes(server *conn) bool {
	select {
	case <-u.done:
	case <-server.next().done:
	}
	select {
	case <-u.done:
		return u.whole
	default:
		return false
	}
}

// passRest sends whatever the client writes after its request, as it does when a server has taken the connection over.
func (u *upload) passRest(client, server *conn, tally *tally) {
	<-u.done
	if u.whole {
		_, _ = io.Copy(countedWriter{server, &tally.sent}, client)
		_ = server.CloseWrite()
	}
}

var errNotTaken = errors.New("the server takes no more of the request")

// serverWriter tells the server's failures from the client's.
type serverWriter struct{ io.Writer }

func (w serverWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, errNotTaken
	}
	return n, nil
}
