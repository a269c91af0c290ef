package gateway

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// net/http decides what a message means and where it ends. The gateway still passes on the lines that it
// received, because net/http would respell, reorder, add and drop headers if it wrote the message again.

const (
	maxHeaderBytes = 64 << 10
	bodyBufferSize = 32 << 10
)

// head is the lines of a message up to and including the empty one, each with its line end. Trailers are a head too.
type head []string

// readHead also returns what it has read if it fails.
func readHead(from *conn) (lines head, err error) {
	var line strings.Builder
	for size := 0; size < maxHeaderBytes; {
		piece, err := readPiece(from, maxHeaderBytes)
		if err != nil {
			return append(lines, line.String()), err
		}
		size += len(piece)
		line.Write(piece)
		if !bytes.HasSuffix(piece, []byte("\n")) {
			continue
		}
		lines = append(lines, line.String())
		if line.String() == "\r\n" || line.String() == "\n" {
			return lines, nil
		}
		line.Reset()
	}
	return append(lines, line.String()), errors.New("its headers are larger than the limit of 64 KiB")
}

// readPiece reads up to limit of the bytes that have arrived, and never past the end of a line.
func readPiece(from *conn, limit int) ([]byte, error) {
	piece, err := from.peek()
	if err != nil {
		return nil, err
	}
	piece = piece[:min(len(piece), limit)]
	if end := bytes.IndexByte(piece, '\n'); end >= 0 {
		piece = piece[:end+1]
	}
	_, err = from.reader.Discard(len(piece))
	return piece, err
}

func (h head) String() string { return strings.Join(h, "") }

func (h head) fields() []string { return h[1 : len(h)-1] }

// withCRLF ends every line with CRLF, so that a server cannot split the lines differently than the gateway has.
func (h head) withCRLF() head {
	for i, line := range h {
		if !strings.HasSuffix(line, "\r\n") {
			h[i] = strings.TrimSuffix(line, "\n") + "\r\n"
		}
	}
	return h
}

func splitField(line string) (name, value string) {
	name, value, _ = strings.Cut(line, ":")
	return name, strings.Trim(value, " \t\r\n")
}

// set gives a header one value, in the place where the header first stood. An empty value removes the header.
func (h head) set(name, value string) head {
	isField := func(line string) bool {
		found, _ := splitField(line)
		return strings.EqualFold(found, name)
	}
	at := slices.IndexFunc(h, isField)
	if at < 0 {
		at = len(h) - 1
	} else {
		name, _ = splitField(h[at])
	}
	h = slices.DeleteFunc(h, isField)
	if value == "" {
		return h
	}
	return slices.Insert(h, at, name+": "+value+"\r\n")
}

// request is a request's head, and what net/http makes of it. Its URL and Body are not used.
type request struct {
	*http.Request
	head head
	// origin is the scheme and host of a target that is a whole URL, and otherwise nil. path is the rest of the target.
	origin *url.URL
	path   string
}

// parseRequest refuses whatever a server could read in another way than the gateway does.
func parseRequest(lines head) (*request, error) {
	method, rest, _ := strings.Cut(lines[0], " ")
	target, version, _ := strings.Cut(rest, " ")
	// Servers take targets that net/http does not, such as /100%.
	plain := method + " / " + version + lines[1:].String()
	parsed, err := http.ReadRequest(bufio.NewReader(strings.NewReader(plain)))
	if err != nil || parsed.ProtoMajor != 1 || strings.ContainsFunc(target, func(r rune) bool { return r < ' ' }) {
		return nil, errors.New("it is not an HTTP/1 request")
	}
	hasLength, hasEncoding := false, false
	for _, line := range lines.fields() {
		name, _ := splitField(line)
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, errors.New("one of its headers has no valid name")
		}
		hasLength = hasLength || strings.EqualFold(name, "Content-Length")
		hasEncoding = hasEncoding || strings.EqualFold(name, "Transfer-Encoding")
	}
	if hasEncoding && (hasLength || len(parsed.TransferEncoding) == 0) {
		return nil, errors.New("the length of its body is ambiguous")
	}
	parsed.RequestURI = target
	result := &request{Request: parsed, head: lines, path: target}
	if strings.HasPrefix(target, "/") || target == "*" {
		return result, nil
	}
	scheme, rest, _ := strings.Cut(target, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	result.path = "/" + strings.TrimPrefix(rest[end:], "/")
	result.origin, err = url.Parse(scheme + "://" + rest[:end])
	if err != nil || result.origin.Host == "" {
		return nil, errors.New("its target is neither a path nor a URL")
	}
	return result, nil
}

func (r *request) setTarget(target string) {
	r.head[0] = r.Method + " " + target + " " + r.Proto + "\r\n"
}

// response is a response's head, and what net/http makes of it. Its Body is not read.
type response struct {
	*http.Response
	head head
}

// readResponse returns the head also with an error, as far as it has been read.
func readResponse(server *conn, to *request) (response, error) {
	start, err := server.peek()
	if err != nil {
		return response{}, err
	}
	const prefix = "HTTP/"
	if arrived := min(len(start), len(prefix)); string(start[:arrived]) != prefix[:arrived] {
		return response{}, errNotHTTP
	}
	lines, err := readHead(server)
	if err != nil {
		return response{head: lines}, errNotHTTP
	}
	parsed, err := http.ReadResponse(bufio.NewReader(strings.NewReader(lines.String())), to.Request) //nolint:bodyclose // it has none
	if err != nil {
		return response{head: lines}, errNotHTTP // net/http's own error would quote the server, and so perhaps a secret
	}
	return response{parsed, lines}, nil
}

var errNotHTTP = errors.New("its answer cannot be read as HTTP")

// body is the part of a message that follows its head.
type body struct {
	from    *conn
	chunked bool
	// length is -1 for a body that ends with the connection.
	length int64
}

func (r *request) body(client *conn) body {
	return body{from: client, chunked: len(r.TransferEncoding) > 0, length: r.ContentLength}
}

func (r response) body(server *conn) body {
	if r.Body == http.NoBody || r.StatusCode == http.StatusNoContent || r.StatusCode == http.StatusNotModified {
		return body{from: server}
	}
	return body{from: server, chunked: len(r.TransferEncoding) > 0, length: r.ContentLength}
}

func (b body) endsWithConnection() bool { return !b.chunked && b.length < 0 }

// copy writes the body to wire as it arrives, with its own chunks. It writes what the chunks hold to content, a little later.
// It stops before the trailers, which the caller reads if the body is chunked.
func (b body) copy(wire, content io.Writer) error {
	if b.chunked {
		b.from.reader = bufio.NewReaderSize(b.from.reader, bodyBufferSize)
		out := bufio.NewWriterSize(wire, bodyBufferSize)
		if _, err := io.Copy(content, httputil.NewChunkedReader(lineTee{b.from, out})); err != nil {
			return err
		}
		return out.Flush()
	}
	if b.length < 0 {
		_, err := io.Copy(io.MultiWriter(content, wire), b.from)
		return err
	}
	_, err := io.CopyN(io.MultiWriter(content, wire), b.from, b.length)
	return err
}

// lineTee passes on what is read through it. It gives its reader one line at a time, so that
// the reader's own buffer never takes in the start of the next message.
type lineTee struct {
	from *conn
	to   *bufio.Writer
}

func (t lineTee) Read(p []byte) (int, error) {
	if t.from.reader.Buffered() == 0 {
		if err := t.to.Flush(); err != nil {
			return 0, err
		}
	}
	piece, err := readPiece(t.from, len(p))
	if err == nil {
		_, err = t.to.Write(piece)
	}
	return copy(p, piece), err
}
