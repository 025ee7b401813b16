package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Localhost is dialled as 127.0.0.1, and as ::1 if that fails.
const Localhost = "localhost"

// Dial connects to a TCP port of Localhost or of a loopback address. It succeeds
// even if the server has already reset the connection.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	return dialAny(ctx, address, addresses(host))
}

// dialAny tries each of ips in turn, in place of the address's host.
func dialAny(ctx context.Context, address string, ips []string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	var firstErr error
	for _, ip := range ips {
		conn, err := dialIP(ctx, net.JoinHostPort(ip, port))
		if err == nil {
			return conn, nil
		}
		if firstErr == nil {
			firstErr = err
		}
	}
	if firstErr == nil {
		firstErr = fmt.Errorf("%s is not a loopback address", host)
	}
	return nil, firstErr
}

// dialIP keeps a duplicate of the socket while it connects. A server can accept,
// reply and reset before net.Dialer looks at the result. The dialer then fails and
// closes its socket, but the reply can still be read from the duplicate.
func dialIP(ctx context.Context, address string) (net.Conn, error) {
	var duplicate *os.File
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		var dupErr error
		err := socket.Control(func(fd uintptr) {
			duplicate.Close() // the dialer may try a second socket
			var dup int
			dup, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
			duplicate = os.NewFile(uintptr(dup), address)
		})
		return errors.Join(err, dupErr)
	}}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	defer duplicate.Close()
	if isReset(err) {
		return net.FileConn(duplicate)
	}
	return conn, err
}

// isReset reports whether the server reset a connection that it had accepted.
func isReset(err error) bool {
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// addresses returns what to dial for host, which is nothing unless it is loopback.
func addresses(host string) []string {
	if strings.EqualFold(host, Localhost) {
		return []string{"127.0.0.1", "::1"}
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsLoopback() {
		return []string{host}
	}
	return nil
}
