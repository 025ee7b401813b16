package loopback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
)

// URL is an http or https address on this machine. Its path and query are sent as
// they were written, even where net/url would refuse or re-encode them.
type URL struct {
	// parsed has every % written as %25, so that its Path is the original text.
	parsed *url.URL
	// ips are what is dialled. A name is looked up only once, so that a second
	// answer cannot lead off the machine.
	ips []string
}

// NewURL returns the address of a path, which may carry a query. It fails if the
// path has a control character anywhere but in white space at its end.
func NewURL(scheme, host string, port int, path string) (URL, error) {
	path = "/" + strings.TrimPrefix(strings.TrimRight(path, whitespace), "/")
	parsed, err := parseURL(scheme + "://" + net.JoinHostPort(host, strconv.Itoa(port)) + path)
	if err != nil {
		return URL{}, fmt.Errorf("the path %q is not valid in a URL: %w", path, errors.Unwrap(err))
	}
	return URL{parsed, addresses(host)}, nil
}

func parseURL(text string) (*url.URL, error) {
	text, _, _ = strings.Cut(text, "#")
	return url.Parse(strings.ReplaceAll(text, "%", "%25"))
}

func (u URL) String() string {
	return u.parsed.Scheme + "://" + u.parsed.Host + u.target()
}

// target is the path and query for a request line. Only what would break that
// line is encoded: spaces, and bytes outside ASCII.
func (u URL) target() string {
	text := cmp.Or(u.parsed.Path, "/")
	if u.parsed.RawQuery != "" || u.parsed.ForceQuery {
		text += "?" + strings.ReplaceAll(u.parsed.RawQuery, "%25", "%")
	}
	var target []byte
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' {
			target = fmt.Appendf(target, "%%%02X", c)
		} else {
			target = append(target, c)
		}
	}
	return string(target)
}

func (u URL) address() string {
	port := "80"
	if u.parsed.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.parsed.Hostname(), cmp.Or(u.parsed.Port(), port))
}

// resolve returns where a redirect leads. It fails unless that is an http or https
// address on the machine.
func (u URL) resolve(ctx context.Context, location string, m machine) (URL, error) {
	reference, err := parseURL(trim(location))
	if err != nil {
		return URL{}, malformed("Location", location)
	}
	next := u.parsed.ResolveReference(reference)
	if next.Scheme != "http" && next.Scheme != "https" {
		return URL{}, malformed("Location", location)
	}
	if next.Hostname() == u.parsed.Hostname() {
		return URL{next, u.ips}, nil
	}
	ips, err := m.addresses(ctx, next.Hostname())
	if err != nil {
		return URL{}, err
	}
	return URL{next, ips}, nil
}

// withoutDots returns u with the segments . and .. of its path applied.
func (u URL) withoutDots() URL {
	return URL{u.parsed.ResolveReference(u.parsed), u.ips}
}
