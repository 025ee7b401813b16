package link

import (
	"net"
	"slices"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
)

// ownNetwork describes the address of a Docker container that has its own, or
// returns nil. The agent reports that address for any container but Docker's,
// where it would report the host's.
func (c *Config) ownNetwork(container *mesos.ContainerInfo) *mesos.NetworkInfo {
	if !c.Docker || onHostNetwork(container.GetDocker()) {
		return nil
	}
	// This sends nothing. It has the kernel choose a route.
	route, err := net.Dial("udp4", c.endpoint)
	if err != nil {
		return nil
	}
	defer route.Close()
	ip, _, _ := net.SplitHostPort(route.LocalAddr().String())
	var network mesos.NetworkInfo
	if len(container.NetworkInfos) > 0 {
		network = container.NetworkInfos[0] // for its name and labels
	}
	network.IPAddresses = []mesos.NetworkInfo_IPAddress{{Protocol: mesos.IPv4.Enum(), IPAddress: &ip}}
	return &network
}

func onHostNetwork(docker *mesos.ContainerInfo_DockerInfo) bool {
	// As in Mesos, such a parameter outranks the field.
	i := slices.IndexFunc(docker.GetParameters(), func(p mesos.Parameter) bool { return p.Key == "net" || p.Key == "network" })
	if i >= 0 {
		return docker.Parameters[i].Value == "host"
	}
	return docker.GetNetwork() == mesos.ContainerInfo_DockerInfo_HOST
}
