package loopback

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The limits of Python 2.7's httplib and urllib2.
const (
	thermosMaxLine    = 64 << 10
	thermosMaxHeaders = 100
	thermosMaxURLs    = 10 // different ones that redirects may lead to
	thermosMaxVisits  = 4  // to each of those
)

// timeoutsPerRequest bounds a whole request, which Thermos does not: a server
// that sends a byte now and then would hold up its checks for ever.
const timeoutsPerRequest = 10

// Thermos makes a GET, or a POST without a body, and reads the reply as Thermos
// does with Python 2.7's urllib2. Only a 2xx response has a body.
//
// The timeout bounds the connect and each read, and ten times that bounds the whole
// request. Either gives an error whose Timeout method returns true.
func Thermos(ctx context.Context, method string, url URL, timeout time.Duration) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, min(timeout, math.MaxInt64/timeoutsPerRequest)*timeoutsPerRequest)
	defer cancel()
	visits := map[string]int{}
	for {
		var response Response
		var redirected bool
		err := request{method, url, "Accept-Encoding: identity", timeout}.send(ctx, func(r *replyReader) error {
			status, h, err := r.thermosHead()
			if err != nil {
				return err
			}
			if location, ok := thermosLocation(status, h); ok {
				next, err := thermosRedirect(ctx, method, url, status, location)
				if err == nil && (len(visits) >= thermosMaxURLs || visits[next.String()] >= thermosMaxVisits) {
					err = errors.New("there were too many")
				}
				if err != nil {
					response = Response{Status: status, Unfollowed: fmt.Sprintf("A redirect to %+.200q was not followed: %.200v", trim(location), err)}
					return nil
				}
				visits[next.String()]++
				method, url, redirected = http.MethodGet, next, true
			} else if status/100 != 2 {
				response.Status = status
				return nil
			}
			response, err = r.response(status, r.thermosBody(status, h))
			return err
		})
		if err != nil || !redirected {
			return response, err
		}
	}
}

// thermosLocation returns where a reply points, and whether it is a redirect.
func thermosLocation(status int, h headers) (string, bool) {
	location := h.location
	if location.count == 0 {
		location = h.uri
	}
	return location.first, status/100 == 3 && location.count > 0
}

// thermosRedirect returns the address to request next, or why there is none.
func thermosRedirect(ctx context.Context, method string, from URL, status int, location string) (URL, error) {
	follows := status == http.StatusMovedPermanently || status == http.StatusFound || status == http.StatusSeeOther ||
		status == http.StatusTemporaryRedirect && method == http.MethodGet
	if !follows {
		return URL{}, fmt.Errorf("in Thermos a %d reply to a %s is final", status, method)
	}
	return from.resolve(ctx, location, thisMachine())
}

// thermosHead reads the status line and the headers. A reply that does not start
// with a status line is all body, with status 200.
func (r *replyReader) thermosHead() (status int, h headers, err error) {
	r.maxLine = thermosMaxLine
	for {
		line, err := r.line()
		if err != nil {
			return 0, h, err
		}
		if line == "" {
			return 0, h, errNoReply
		}
		version, rest := cutWord(line)
		code, _ := cutWord(rest)
		if !strings.HasPrefix(version, "HTTP/") || code == "" {
			r.body.add([]byte(line))
			return http.StatusOK, h, nil
		}
		status, err := strconv.Atoi(code)
		switch {
		case err != nil || status < 100 || status > 999:
			return 0, h, malformed("status line", line)
		case status == http.StatusContinue:
			if _, err := r.skipLines(func(line string) bool { return trim(line) == "" }); err != nil {
				return 0, h, err
			}
			continue
		case version == "HTTP/0.9":
			return status, h, nil
		case !strings.HasPrefix(version, "HTTP/1."):
			return 0, h, malformed("HTTP version", version)
		}
		if h, err = r.headers(isBlank); h.count > thermosMaxHeaders {
			err = fmt.Errorf("the reply has more than %d headers", thermosMaxHeaders)
		}
		return status, h, err
	}
}

// thermosBody ignores a length or an encoding that is repeated or makes no sense,
// and accepts a body that is shorter than its length.
func (r *replyReader) thermosBody(status int, h headers) error {
	if h.encoding.count == 1 && strings.EqualFold(h.encoding.first, "chunked") {
		return r.thermosChunks()
	}
	if status == http.StatusNoContent {
		return nil
	}
	length, ok := pythonInt(h.length.first, 10)
	if !ok || length < 0 || h.length.count > 1 {
		length = unknownLength
	}
	return r.readBodyUpTo(length)
}

func (r *replyReader) thermosChunks() error {
	for {
		line, err := r.line()
		if err != nil {
			return err
		}
		if line == "" {
			return errShortBody
		}
		digits, _, _ := strings.Cut(line, ";")
		size, ok := pythonInt(digits, 16)
		if !ok {
			return malformed("chunk size", line)
		}
		if size == 0 {
			_, err := r.skipLines(func(line string) bool { return line == "\r\n" })
			return err
		}
		if err := r.readBody(size); err != nil {
			return err
		}
		// Any two bytes will do for the CRLF after a chunk.
		if _, err := r.Discard(2); errors.Is(err, io.EOF) {
			return errShortBody
		} else if err != nil {
			return err
		}
	}
}

// pythonInt parses what Python 2's int does: white space, a sign, more white
// space, 0x in base 16, and digits.
func pythonInt(text string, base int) (int64, bool) {
	text, negative := strings.CutPrefix(strings.ToLower(trim(text)), "-")
	if !negative {
		text = strings.TrimPrefix(text, "+")
	}
	if text = trim(text); base == 16 {
		text = strings.TrimPrefix(text, "0x")
	}
	n, err := strconv.ParseUint(text, base, 63)
	if negative {
		return -int64(n), err == nil
	}
	return int64(n), err == nil
}

// cutWord returns the first word of text, and what follows it.
func cutWord(text string) (word, rest string) {
	text = trim(text)
	if end := strings.IndexAny(text, whitespace); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}
