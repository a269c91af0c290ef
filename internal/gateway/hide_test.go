package gateway

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func toBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// answerToLogin sends the placeholder as a Basic login, has the server give this answer, and returns what the box reads of it.
func answerToLogin(t *testing.T, answer string) string {
	t.Helper()
	w := newWire(t, openPolicy, apiSecret)
	client, server := w.connectSecurely()
	const request = "GET / HTTP/1.1\r\nHost: api.example.com\r\nauthorization: Basic %s\r\nAccept-Encoding: %s\r\n\r\n"
	w.send(client, fmt.Sprintf(request, toBase64("me:"+apiSecret.Placeholder), "gzip, br"))
	w.receive(server, fmt.Sprintf(request, toBase64("me:"+apiSecret.Value), "gzip"))
	go func() { _, _ = io.WriteString(server, answer) }()
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	w.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	w.must(err)
	return fmt.Sprint(response.Status, response.Header, string(body), response.Trailer)
}

func errorWith(header, body string) string {
	return fmt.Sprintf("HTTP/1.1 401 No\r\n%sContent-Length: %d\r\n\r\n%s", header, len(body), body)
}

func TestQuotedSecretIsHidden(t *testing.T) {
	value, login := apiSecret.Value, toBase64("me:"+apiSecret.Value)
	inJSON, _ := json.Marshal(value)
	var zipped strings.Builder
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, "bad login "+login)
	_ = zipper.Close()
	const chunked = "Transfer-Encoding: chunked\r\n\r\n"
	for name, answer := range map[string]string{
		"the login":         errorWith("", "bad login "+login),
		"the status line":   "HTTP/1.1 401 " + login + "\r\nContent-Length: 0\r\n\r\n",
		"a header":          "HTTP/1.1 204 OK\r\nX-Seen: Basic " + login + "\r\n\r\n",
		"a trailer":         "HTTP/1.1 200 OK\r\n" + chunked + "0\r\nX-Seen: " + login + "\r\n\r\n",
		"a redirect":        "HTTP/1.1 302 Go\r\nLocation: /?login=" + url.QueryEscape(login) + "\r\nContent-Length: 0\r\n\r\n",
		"two chunks":        fmt.Sprintf("HTTP/1.1 401 No\r\n%s9\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n", chunked, login[:9], len(login)-9, login[9:]),
		"gzip":              errorWith("Content-Encoding: gzip\r\n", zipped.String()),
		"JSON":              errorWith("", strings.ReplaceAll(string(inJSON), "/", `\/`)),
		"HTML":              errorWith("", strings.ReplaceAll(html.EscapeString(value), "&gt;", "&#62;")),
		"base64 of its own": errorWith("", toBase64(value)+" "+toBase64("a"+value+"b")+" "+toBase64("ab"+value)),
	} {
		got := answerToLogin(t, answer)
		hasPlaceholder := strings.Contains(got, apiSecret.Placeholder) ||
			strings.Contains(got, strings.TrimRight(toBase64("me:"+apiSecret.Placeholder), "="))
		hasValue := strings.Contains(got, "hunter2")
		for _, before := range []string{"", "a", "ab"} {
			hasValue = hasValue || strings.Contains(got, toBase64(before + value)[4:12])
		}
		if hasValue || !hasPlaceholder {
			t.Errorf("%s: the box got %q", name, got)
		}
	}
}

func TestErrorIsChangedOnlyIfItMayHoldTheSecret(t *testing.T) {
	got := answerToLogin(t, "HTTP/1.1 404 Gone Away\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\nSum: 1\r\n\r\n")
	expect(t, "without the secret", got, "404 Gone Awaymap[]nomap[Sum:[1]]")
	tooLong := errorWith("", strings.Repeat(" ", 2*maxErrorBytes)+apiSecret.Value)
	for _, answer := range []string{errorWith("Content-Encoding: br\r\n", "hunter2"), tooLong} {
		got := answerToLogin(t, answer)
		if strings.Contains(got, "hunter2") || !strings.Contains(got, "agentbox left out the rest") {
			t.Errorf("the box got %q", strings.Join(strings.Fields(got), " "))
		}
	}
}
