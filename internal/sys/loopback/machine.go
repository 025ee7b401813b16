package loopback

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

var errOffMachine = errors.New("it does not lead to this machine")

// machine tells which hosts are this machine.
type machine struct {
	lookup     func(ctx context.Context, network, host string) ([]netip.Addr, error)
	interfaces func() ([]net.Addr, error)
}

func thisMachine() machine { return machine{net.DefaultResolver.LookupNetIP, net.InterfaceAddrs} }

// addresses returns those of a host's addresses that are the machine's own. If there
// are none, the error matches errOffMachine.
func (m machine) addresses(ctx context.Context, host string) ([]string, error) {
	if own := addresses(host); len(own) > 0 {
		return own, nil
	}
	ip, err := netip.ParseAddr(host)
	ips := []netip.Addr{ip}
	if err != nil {
		if ips, err = m.lookup(ctx, "ip", host); err != nil {
			return nil, fmt.Errorf("%w: %w", errOffMachine, err)
		}
	}
	// Without a list of interfaces, loopback is still the machine's.
	assigned, err := m.interfaces()
	var own []string
	for _, ip := range ips {
		switch ip = ip.Unmap(); {
		case ip == netip.IPv4Unspecified():
			own = append(own, "127.0.0.1")
		case ip == netip.IPv6Unspecified():
			own = append(own, "::1")
		case ip.IsLoopback() || slices.ContainsFunc(assigned, func(a net.Addr) bool {
			network, ok := a.(*net.IPNet)
			return ok && network.IP.Equal(ip.AsSlice())
		}):
			own = append(own, ip.String())
		}
	}
	switch {
	case len(own) > 0:
		return own, nil
	case err != nil:
		return nil, fmt.Errorf("%w: %w", errOffMachine, err)
	}
	return nil, errOffMachine
}
