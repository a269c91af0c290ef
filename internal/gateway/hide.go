package gateway

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// minHiddenLength is the length of the shortest value that is hidden. Anything shorter turns up by chance.
const minHiddenLength = 8

// swap records the secrets that were put into one request, so that their values can be hidden in the parts of the response where a
// server is likely to quote them.
type swap struct {
	// logins pairs each Basic login that was sent with the one that the box wrote.
	logins   []Secret
	secrets  []hiddenSecret
	forModel bool
}

// hiddenSecret is a secret with a pattern for the spellings of its value.
type hiddenSecret struct {
	Secret
	spellings *regexp.Regexp
}

// swapIn replaces placeholders by the secrets' values in a request that has passed checkPlaceholders. It returns nil if the
// request has no placeholder.
func (g *Gateway) swapIn(request *request, d Destination, scheme string) *swap {
	used := &swap{}
	onlyCredentialHeaders := true
	for _, secret := range g.Secrets {
		if !secret.isFor(d, scheme) {
			continue
		}
		carried := false
		for i := 1; i < len(request.head)-1; i++ {
			name, value := splitField(request.head[i])
			swapped, found := secret.swap(value)
			if !found {
				continue
			}
			request.head[i] = name + ": " + swapped + "\r\n"
			carried = true
			onlyCredentialHeaders = onlyCredentialHeaders && isCredentialHeader(name)
			if login := basicLogin(value); login != "" {
				// The last swap is undone first, as one login may hold several secrets.
				used.logins = slices.Insert(used.logins, 0, Secret{Value: basicLogin(swapped), Placeholder: login})
			}
		}
		if carried {
			used.secrets = append(used.secrets, hiddenSecret{secret, g.spellingsOf(secret.Value)})
			used.forModel = used.forModel || secret.Model
		}
	}
	if len(used.secrets) == 0 {
		return nil
	}
	accepted := strings.Join(request.Header.Values("Accept-Encoding"), ",")
	if !onlyCredentialHeaders {
		request.head = request.head.set("Accept-Encoding", "identity")
	} else if readable := readableEncodings(accepted); readable != accepted {
		request.head = request.head.set("Accept-Encoding", readable)
	}
	return used
}

// readableEncodings takes out of an Accept-Encoding header what the gateway could not search for a value.
func readableEncodings(accepted string) string {
	kept := slices.DeleteFunc(strings.Split(accepted, ","), func(item string) bool {
		name, _, _ := strings.Cut(item, ";")
		return !slices.Contains([]string{"", "identity", "gzip", "deflate"}, strings.ToLower(strings.TrimSpace(name)))
	})
	if len(kept) == 0 {
		return "identity"
	}
	return strings.TrimSpace(strings.Join(kept, ","))
}

// spellingsOf matches a value, also within longer base64, and also with the escapes of JSON, URLs and HTML.
// It returns nil for a value that is too short.
func (g *Gateway) spellingsOf(value string) *regexp.Regexp {
	if len(value) < minHiddenLength {
		return nil
	}
	known, found := g.spellings.Load(value)
	if !found {
		patterns := []string{withEscapes(value)}
		// A digit of base64 holds 6 bits, so the value can start in three positions. A digit at its edge also holds a neighbour's bits.
		const edge = `[A-Za-z0-9+/]?`
		for offset := range 3 {
			encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), value...))
			patterns = append(patterns, edge+withEscapes(encoded[(offset*8+5)/6:(offset+len(value))*8/6])+edge)
		}
		known = regexp.MustCompile(strings.Join(patterns, "|"))
		g.spellings.Store(value, known)
	}
	return known.(*regexp.Regexp)
}

func withEscapes(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		if r >= utf8.RuneSelf || unicode.IsLetter(r) || unicode.IsDigit(r) {
			pattern.WriteRune(r)
		} else {
			fmt.Fprintf(&pattern, `(?:\\*%s|(?i:\\+u00%02[2]x|%%%02[2]x|&#x0*%[2]x;)|&#0*%[2]d;)`, regexp.QuoteMeta(string(r)), r)
		}
	}
	return pattern.String()
}

// hide puts placeholders in the place of the values. A nil swap hides nothing.
func (s *swap) hide(text string) string {
	if s == nil {
		return text
	}
	text = withoutValues(s.logins, text)
	for _, secret := range s.secrets {
		if secret.spellings != nil {
			text = secret.spellings.ReplaceAllLiteralString(text, secret.Placeholder)
		}
	}
	return text
}

// maxErrorBytes is how much of an error's body is searched for values. The rest is dropped.
const maxErrorBytes = 1 << 20

var errTooLong = errors.New("the error is too long")

// boundedBuffer fails once it holds more than maxErrorBytes.
type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p...)
	if len(b.data) > maxErrorBytes {
		return len(p), errTooLong
	}
	return len(p), nil
}

// passError passes on a redirect or an error response. The client gets the response as the server sent it, unless it quotes a
// secret's value or cannot be searched whole.
func (s *swap) passError(answer response, content body, client io.Writer) error {
	var wire, held boundedBuffer
	err := content.copy(&wire, &held)
	var trailers head
	if err == nil && content.chunked {
		trailers, err = readHead(content.from)
	}
	cut := errors.Is(err, errTooLong)
	if err != nil && !cut {
		return err
	}
	text, whole := decode(held.data, strings.Join(answer.Header.Values("Content-Encoding"), ","))
	hidden := s.hide(text)
	if whole && !cut && hidden == text && s.hide(string(wire.data)) == string(wire.data) {
		_, err = io.WriteString(client, s.hide(answer.head.String())+string(wire.data)+s.hide(trailers.String()))
		return err
	}
	if cut || !whole { // the text may end in the first part of a value
		hidden = strings.TrimRightFunc(hidden, func(r rune) bool { return !unicode.IsSpace(r) })
		hidden += "\n[agentbox left out the rest of this answer, because it could not be searched for your secret]\n"
	}
	lines := answer.head.set("Transfer-Encoding", "").set("Trailer", "").set("Content-Encoding", "").set("Content-Length", strconv.Itoa(len(hidden)))
	if cut {
		lines = lines.set("Connection", "close")
	}
	if _, err := io.WriteString(client, s.hide(lines.String())+hidden); err != nil || !cut {
		return err
	}
	return io.ErrUnexpectedEOF // the server's connection is in the middle of a body
}

// decode returns as much of a body's text as can be read, up to maxErrorBytes.
func decode(data []byte, encoding string) (text string, whole bool) {
	var reader io.Reader
	var err error
	switch strings.ToLower(encoding) {
	case "", "identity":
		return string(data), true
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(data))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(data))
	default:
		err = errors.ErrUnsupported
	}
	var decoded boundedBuffer
	if err == nil {
		_, err = io.Copy(&decoded, reader)
	}
	return string(decoded.data), err == nil
}
