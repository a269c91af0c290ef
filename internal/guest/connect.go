package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"os"
	"strings"

	"agentbox/internal/link"
)

var gatewayAddress = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: link.ProxyPort}

func dialGateway() (*net.TCPConn, error) {
	return net.DialTCP("tcp", nil, gatewayAddress)
}

// connect joins standard input and output to a tunnel through the gateway.
func connect(address string) error {
	gateway, err := dialGateway()
	if err != nil {
		return err
	}
	fmt.Fprintf(gateway, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
	replies := textproto.NewReader(bufio.NewReader(gateway))
	status, err := replies.ReadLine()
	if _, reason, _ := strings.Cut(status, " "); err != nil || !strings.HasPrefix(reason, "200") {
		return errors.Join(err, errors.New(reason))
	}
	if _, err := replies.ReadMIMEHeader(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(gateway, os.Stdin)
		_ = gateway.CloseWrite()
	}()
	_, err = io.Copy(os.Stdout, replies.R)
	return err
}
