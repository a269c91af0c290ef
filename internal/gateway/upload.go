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
	// misplaced is set if the body has carried a placeholder that must not go to this server.
	misplaced atomic.Pointer[misplacedPlaceholder]
}

// startUpload also passes on the end of the client's connection, if that comes in place of the next request.
// That is how a server learns that nobody listens to its event stream any more.
func startUpload(request *request, client, server *conn, byteCounts *byteCounts, foreign []Secret) *upload {
	u := &upload{done: make(chan struct{})}
	go func() {
		err := send(request, client, server, byteCounts, foreign)
		if misplaced, found := errors.AsType[misplacedPlaceholder](err); found {
			u.misplaced.Store(&misplaced)
		}
		u.whole = err == nil
		var next *pendingRead
		if u.whole {
			next = client.next()
		}
		close(u.done)
		if u.whole {
			<-next.done
			err = next.err
		}
		switch {
		case err == nil, errors.Is(err, errServerWrite): // the server may have answered early, and that answer is still to be read
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			_ = server.CloseWrite()
		default:
			link.Abort(server)
		}
	}()
	return u
}

func send(request *request, client, server *conn, byteCounts *byteCounts, foreign []Secret) error {
	if _, err := io.WriteString(serverWriter{server}, request.head.String()); err != nil {
		return err
	}
	content := request.body(client)
	wire := io.Writer(countedWriter{serverWriter{server}, &byteCounts.sent})
	if !content.chunked {
		return content.copy(wire, &placeholderScanner{secrets: foreign})
	}
	// The first watch stops a placeholder before it passes. The second finds one that is split between chunks.
	wire = io.MultiWriter(&placeholderScanner{secrets: foreign}, wire)
	if err := content.copy(wire, &placeholderScanner{secrets: foreign}); err != nil {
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
func (u *upload) passRest(client, server *conn, byteCounts *byteCounts) {
	<-u.done
	if u.whole {
		_, _ = io.Copy(countedWriter{server, &byteCounts.sent}, client)
		_ = server.CloseWrite()
	}
}

var errServerWrite = errors.New("the server stopped reading the request")

// serverWriter turns every write error into errServerWrite, so that the server's failures can be told from the client's.
type serverWriter struct{ io.Writer }

func (w serverWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		return n, errServerWrite
	}
	return n, nil
}
