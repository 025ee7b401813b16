package loopback

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

const (
	// maxReply is how much of a reply is read. A body that goes on is taken to be
	// well formed, and is reported as truncated.
	maxReply = 16 << 20
	// maxBody is how much of a body is kept, after the white space at its start.
	maxBody = 64 << 10
	// maxFolded is the length of a header beyond which folded lines are dropped.
	maxFolded = 1 << 10
	// unknownLength is the length of a body that ends when the reply does.
	unknownLength = math.MaxInt64

	whitespace = " \t\n\v\f\r"
)

var (
	errReplyTooLong = fmt.Errorf("the reply is longer than %d MiB", maxReply>>20)
	errNoReply      = errors.New("the connection was closed without a reply")
	errShortBody    = errors.New("the connection was closed before the end of the body")
)

// replyReader has the steps that thermos.go and curl.go share.
type replyReader struct {
	*bufio.Reader
	// maxLine is the longest line allowed, with its newline.
	maxLine int
	body    bodyBuffer
}

func newReplyReader(conn io.Reader) *replyReader {
	return &replyReader{Reader: bufio.NewReader(&limitedReader{conn, maxReply})}
}

// limitedReader is like io.LimitedReader, but fails at its limit, which must not
// look like the end of the reply.
type limitedReader struct {
	io.Reader
	left int
}

func (l *limitedReader) Read(p []byte) (int, error) {
	if l.left <= 0 {
		return 0, errReplyTooLong
	}
	n, err := l.Reader.Read(p)
	l.left -= n
	return n, err
}

// line returns the next line with its newline. At the end of the reply it returns
// what is left, and then "".
func (r *replyReader) line() (string, error) {
	var line strings.Builder
	for {
		part, err := r.ReadSlice('\n')
		if line.Write(part); line.Len() > r.maxLine {
			return "", fmt.Errorf("the reply has a line of more than %d bytes", r.maxLine)
		}
		if err == nil || errors.Is(err, io.EOF) {
			return line.String(), nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return "", err
		}
	}
}

// skipLines reads up to the first line for which isLast is true, or to the end of
// the reply. It returns that line, or "".
func (r *replyReader) skipLines(isLast func(line string) bool) (string, error) {
	for {
		line, err := r.line()
		if line == "" || isLast(line) {
			return line, err
		}
	}
}

// header is what is kept of one header, which may have been sent more than once.
type header struct {
	count       int
	first, last string
}

// headers are those that a client needs. count includes all others, and folded
// lines.
type headers struct {
	length, encoding, location, uri header
	count                           int
}

// headers reads up to the first line for which isEnd is true, or to the end of the
// reply. It skips any line that is not a header.
func (r *replyReader) headers(isEnd func(line string) bool) (h headers, err error) {
	var current *header // the one that a folded line continues
	_, err = r.skipLines(func(line string) bool {
		name, value, hasColon := strings.Cut(line, ":")
		switch {
		case isEnd(line):
			return true
		case current != nil && (line[0] == ' ' || line[0] == '\t'):
			if len(current.last) < maxFolded {
				current.last += "\n" + trim(line)
			}
		case hasColon && name != "":
			current = h.named(name)
			current.count++
			current.last = trim(value)
		default:
			current = nil
			return false
		}
		if h.count++; current.count == 1 {
			current.first = current.last
		}
		return false
	})
	return h, err
}

func (h *headers) named(name string) *header {
	switch strings.ToLower(name) {
	case "content-length":
		return &h.length
	case "transfer-encoding":
		return &h.encoding
	case "location":
		return &h.location
	case "uri":
		return &h.uri
	}
	return new(header)
}

// readBody reads n bytes of the body.
func (r *replyReader) readBody(n int64) error {
	for n > 0 {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return errShortBody
		} else if err != nil {
			return err
		}
		part, _ := r.Peek(int(min(n, int64(r.Buffered())))) // buffered, so it cannot fail
		r.body.add(part)
		_, _ = r.Discard(len(part))
		n -= int64(len(part))
	}
	return nil
}

// readBodyUpTo reads n bytes of the body, or fewer if the reply ends first.
func (r *replyReader) readBodyUpTo(n int64) error {
	if err := r.readBody(n); !errors.Is(err, errShortBody) {
		return err
	}
	return nil
}

// response returns the result, given the error from reading the body.
func (r *replyReader) response(status int, bodyErr error) (Response, error) {
	if errors.Is(bodyErr, errReplyTooLong) {
		r.body.truncated, bodyErr = true, nil
	}
	return Response{Status: status, Body: trim(string(r.body.kept)), Truncated: r.body.truncated}, bodyErr
}

// bodyBuffer keeps the start of a body. White space at either end of the body
// does not count against maxBody.
type bodyBuffer struct {
	kept      []byte
	truncated bool
}

func (b *bodyBuffer) add(rest []byte) {
	if len(b.kept) == 0 {
		rest = bytes.TrimLeft(rest, whitespace)
	}
	n := min(len(rest), maxBody-len(b.kept))
	b.kept = append(b.kept, rest[:n]...)
	b.truncated = b.truncated || len(bytes.TrimLeft(rest[n:], whitespace)) > 0
}

func trim(text string) string { return strings.Trim(text, whitespace) }

func isBlank(line string) bool { return line == "\r\n" || line == "\n" }

// malformed is the error for a part of the reply that cannot be parsed.
func malformed(part, text string) error {
	return fmt.Errorf("the reply has a bad %s: %+.40q", part, trim(text))
}
