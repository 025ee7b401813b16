package loopback

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// The limits of the curl command.
const (
	curlMaxLine      = 100 << 10
	curlMaxRedirects = 50
)

// Curl makes a GET and returns the status, as Mesos's health check does with
// curl -L -k. Mesos runs whichever curl the machine has, so where versions differ
// this follows the most lenient. A redirect off the machine is not followed, and its
// own status is returned. Only ctx bounds the time.
func Curl(ctx context.Context, url URL) (status int, err error) {
	url = url.withoutDots()
	for range curlMaxRedirects + 1 {
		var redirected bool
		err := request{method: http.MethodGet, url: url, header: "Accept: */*"}.send(ctx, func(r *replyReader) (err error) {
			var h headers
			if status, h, err = r.curlHead(); err != nil {
				return err
			}
			if status/100 == 3 && h.location.first != "" {
				if url, err = url.resolve(ctx, h.location.first, thisMachine()); !errors.Is(err, errOffMachine) {
					redirected = true
					return err
				}
			}
			_, err = r.response(status, r.curlBody(status, h))
			return err
		})
		if err != nil || !redirected {
			return status, err
		}
	}
	return 0, fmt.Errorf("stopped after %d redirects", curlMaxRedirects)
}

// curlHead reads the status line and the headers, skipping informational replies.
func (r *replyReader) curlHead() (status int, h headers, err error) {
	r.maxLine = curlMaxLine
	for {
		line, err := r.line()
		if err != nil {
			return 0, h, err
		}
		if line == "" {
			return 0, h, errNoReply
		}
		status, ok := curlStatus(line)
		if !ok {
			return 0, h, malformed("status line", line)
		}
		h, err = r.headers(func(line string) bool { return line[0] == '\r' || line[0] == '\n' || !strings.HasSuffix(line, "\n") })
		if err != nil || status >= http.StatusOK || status == http.StatusSwitchingProtocols {
			return status, h, err
		}
	}
}

func curlStatus(line string) (status int, ok bool) {
	if !strings.HasSuffix(line, "\n") || !strings.HasPrefix(strings.ToUpper(line), "HTTP/") {
		return 0, false
	}
	rest, ok := strings.CutPrefix(line, "HTTP/")
	if !ok {
		return http.StatusOK, true // curl reads no further if the case is wrong
	}
	version, code := cutWord(rest)
	if version != "2" && version != "3" && (len(version) != 3 || strings.Trim(version, decimalDigits) != ".") {
		return 0, false
	}
	code = leading(trim(code), decimalDigits)
	status, _ = strconv.Atoi(code[:min(len(code), 3)])
	return status, status >= http.StatusContinue
}

// curlBody, unlike thermosBody, refuses a body that is shorter than its length.
func (r *replyReader) curlBody(status int, h headers) error {
	if status < http.StatusOK || status == http.StatusNoContent || status == http.StatusNotModified {
		return nil
	}
	chunked := false
	for encoding := range strings.SplitSeq(strings.ToLower(h.encoding.first+","+h.encoding.last), ",") {
		switch trim(encoding) {
		case "chunked":
			chunked = true
		case "", "identity", "gzip", "x-gzip", "deflate", "br", "zstd": // the body is discarded, so it is not decoded
		default:
			return malformed("Transfer-Encoding", encoding)
		}
	}
	if chunked {
		return r.curlChunks()
	}
	length, err := strconv.ParseInt(leading(strings.TrimPrefix(trim(h.length.last), "+"), decimalDigits), 10, 64)
	switch {
	case h.length.count == 0 || errors.Is(err, strconv.ErrRange):
		return r.readBodyUpTo(unknownLength)
	case err != nil:
		return malformed("Content-Length", h.length.last)
	}
	return r.readBody(length)
}

func (r *replyReader) curlChunks() error {
	for {
		line, err := r.line()
		if err != nil {
			return err
		}
		if line == "" {
			return errShortBody
		}
		size, err := strconv.ParseInt(leading(line, decimalDigits+"abcdefABCDEF"), 16, 64)
		if err != nil {
			return malformed("chunk size", line)
		}
		if size == 0 {
			if line, err = r.skipLines(isBlank); err == nil && line == "" {
				return errShortBody
			}
			return err
		}
		if err := r.readBody(size); err != nil {
			return err
		}
		if line, err = r.line(); err != nil {
			return err
		}
		if trim(line) != "" {
			return malformed("end of a chunk", line)
		}
	}
}

const decimalDigits = "0123456789"

// leading returns the longest start of text that has only the given characters.
func leading(text, characters string) string {
	return text[:len(text)-len(strings.TrimLeft(text, characters))]
}
