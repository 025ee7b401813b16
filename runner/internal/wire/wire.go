// Package wire carries messages, and descriptors with them, between the
// executor and its runner. Both ends are always the same binary, so the
// encoding is not a format that anyone else depends on.
package wire

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
)

// Conn is one end of a socket pair that sends Outs and receives Ins.
type Conn[Out, In any] struct {
	socket *net.UnixConn

	sendMu  sync.Mutex
	encoded bytes.Buffer
	encoder *gob.Encoder

	decoder *gob.Decoder
	files   []*os.File // received ahead of their messages
}

// Message is an Order or a Notice with its file. File is nil if there was none,
// or no room for it among the receiver's descriptors.
type Message[T any] struct {
	Body T
	File *os.File
}

type envelope[T any] struct {
	Message T
	HasFile bool
}

// Pair returns the two ends of a new connection.
func Pair() (local, remote *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

// New takes over an end from Pair.
func New[Out, In any](end *os.File) (*Conn[Out, In], error) {
	defer end.Close()
	conn, err := net.FileConn(end)
	if err != nil {
		return nil, err
	}
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, fmt.Errorf("%s is not a Unix socket", end.Name())
	}
	c := &Conn[Out, In]{socket: socket}
	c.encoder, c.decoder = gob.NewEncoder(&c.encoded), gob.NewDecoder(readerFunc(c.read))
	return c, nil
}

// Close ends the connection, and any Send or Receive that is under way.
func (c *Conn[Out, In]) Close() error { return c.socket.Close() }

// Send sends a message, with a copy of file unless that is nil. When it
// returns, both are safe in the kernel. It may be called concurrently.
func (c *Conn[Out, In]) Send(message Out, file *os.File) error {
	c.sendMu.Lock()
	defer c.sendMu.Unlock()
	defer func() { c.encoded = bytes.Buffer{} }()
	if err := c.encoder.Encode(envelope[Out]{message, file != nil}); err != nil {
		return err
	}
	data := c.encoded.Bytes()
	if file != nil {
		// Not file.Fd, which would make the shared description blocking.
		raw, err := file.SyscallConn()
		if err != nil {
			return err
		}
		var sendErr error
		err = raw.Control(func(fd uintptr) {
			_, _, sendErr = c.socket.WriteMsgUnix(data[:1], syscall.UnixRights(int(fd)), nil)
		})
		if err != nil {
			return err
		}
		if sendErr != nil {
			return sendErr
		}
		data = data[1:]
	}
	_, err := c.socket.Write(data)
	return err
}

// Receive passes on each message, and closes the channel when the connection ends.
func (c *Conn[Out, In]) Receive(messages chan<- Message[In]) {
	defer close(messages)
	for {
		var received envelope[In]
		if c.decoder.Decode(&received) != nil {
			break
		}
		message := Message[In]{Body: received.Message}
		if received.HasFile && len(c.files) > 0 {
			message.File, c.files = c.files[0], c.files[1:]
		}
		messages <- message
	}
	for _, file := range c.files {
		file.Close()
	}
}

// read relies on the kernel to end a read at a byte that carries a descriptor.
func (c *Conn[Out, In]) read(data []byte) (int, error) {
	control := make([]byte, syscall.CmsgSpace(4))
	n, controlBytes, flags, _, err := c.socket.ReadMsgUnix(data, control)
	if err != nil {
		return 0, err
	}
	if controlBytes > 0 || flags&syscall.MSG_CTRUNC != 0 {
		c.files = append(c.files, parseFile(control[:controlBytes]))
	}
	return n, nil
}

func parseFile(control []byte) *os.File {
	messages, err := syscall.ParseSocketControlMessage(control)
	if err != nil || len(messages) == 0 {
		return nil
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil
	}
	return os.NewFile(uintptr(fds[0]), "pipe")
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(data []byte) (int, error) { return f(data) }
