package announce

import (
	"fmt"
	"net"
	"strconv"
	"strings"
)

// Ensemble is a set of ZooKeeper servers.
type Ensemble struct {
	servers []string // HOST:PORT
	chroot  string
}

// ParseEnsemble reads HOST[:PORT][,HOST[:PORT]...][/CHROOT]. The port defaults
// to 2181, and an IPv6 address goes in brackets. No name is resolved.
func ParseEnsemble(text string) (Ensemble, error) {
	hosts, chroot, _ := strings.Cut(strings.TrimSpace(text), "/")
	e := Ensemble{chroot: "/" + chroot}
	for server := range strings.SplitSeq(hosts, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, ":") || strings.HasSuffix(server, "]") {
			server += ":2181"
		}
		host, port, err := net.SplitHostPort(server)
		if number, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || host == "" || number == 0 {
			return Ensemble{}, fmt.Errorf("the ZooKeeper ensemble %q is not of the form HOST[:PORT][,HOST[:PORT]...][/CHROOT]", text)
		}
		e.servers = append(e.servers, server)
	}
	return e, nil
}
