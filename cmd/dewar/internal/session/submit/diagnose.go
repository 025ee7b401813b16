package submit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/master"

	"github.com/dewar/dewar/internal/text/units"
)

// An obstacle keeps the task off an agent. The most temporary come first.
type obstacle int

const (
	notOffered obstacle = iota
	busy
	hasGPUs
	reserved
	inactive
	remote
	tooSmall
)

// A finding is the obstacle on one agent.
type finding struct {
	obstacle obstacle
	agent    *master.Response_GetAgents_Agent
	short    shortage
}

// diagnose says why no offer fits: a line for each obstacle, about the agent that
// comes closest.
func diagnose(d demand, s clusterState, declined []mesos.Offer) (reasons []string) {
	switch {
	case s.err != nil:
		return []string{fromOffers(d, declined), fmt.Sprintf("the master's state would say more, but cannot be read: %v", s.err)}
	case s.recovering > 0:
		reasons = append(reasons, fmt.Sprintf("a new master is waiting for %s to come back", units.Counted(s.recovering, "agent")))
	case len(s.agents) == 0:
		return []string{"the cluster has no agents; start one, or check the --master that they were given"}
	}
	groups := map[obstacle][]finding{}
	for i := range s.agents {
		found := findObstacle(d, s, &s.agents[i])
		groups[found.obstacle] = append(groups[found.obstacle], found)
	}
	for _, obstacle := range slices.Sorted(maps.Keys(groups)) {
		closest := slices.MinFunc(groups[obstacle], func(a, b finding) int {
			return cmp.Or(cmp.Compare(a.short.size, b.short.size), cmp.Compare(a.agent.AgentInfo.Hostname, b.agent.AgentInfo.Hostname))
		})
		reason := closest.describe(d, s, declined)
		if n := len(groups[obstacle]); n > 1 {
			reason += fmt.Sprintf(" (and %s likewise)", units.Counted(n-1, "more agent"))
		}
		reasons = append(reasons, reason)
	}
	return reasons
}

func findObstacle(d demand, s clusterState, agent *master.Response_GetAgents_Agent) finding {
	total := ordinaryResources(agent.TotalResources)
	ours := usableBy(d.role, total)
	// If one of the offers is to us, count all offered resources as free.
	taken := agent.AllocatedResources
	if !hasOfferFrom(s.ours, agent) {
		taken = slices.Concat(taken, agent.OfferedResources)
	}
	found := finding{obstacle: notOffered, agent: agent}
	if found.short = d.shortfall(total, nil); found.short.size > 0 {
		found.obstacle = tooSmall
	} else if region := regionOf(agent.AgentInfo.Domain); region != "" && region != s.region {
		found.obstacle = remote
	} else if !agent.Active || agent.GetDeactivated() || agent.DrainInfo != nil {
		found.obstacle = inactive
	} else if !d.gpuCapable && sum(total)["gpus"] > 0 {
		found.obstacle = hasGPUs
	} else if found.short = d.shortfall(ours, nil); found.short.size > 0 {
		found.obstacle = reserved
	} else if found.short = d.shortfall(ours, usableBy(d.role, ordinaryResources(taken))); found.short.size > 0 {
		found.obstacle = busy
	}
	return found
}

func (f finding) describe(d demand, s clusterState, declined []mesos.Offer) string {
	host := f.agent.AgentInfo.Hostname
	switch f.obstacle {
	case tooSmall:
		text := fmt.Sprintf("%s is too small even when idle: it has %v", host, f.short)
		if len(d.fixed) > 0 && slices.Contains(f.short.names, "ports") {
			text += "; a port with a number must be among the agent's resources"
		}
		return text
	case inactive:
		return host + " is disconnected, deactivated or draining"
	case remote:
		return fmt.Sprintf("%s is in the region %s, and submit is offered only the master's, %s", host, regionOf(f.agent.AgentInfo.Domain), s.region)
	case hasGPUs:
		return host + " has GPUs, and Mesos offers such agents only to frameworks with the GPU_RESOURCES capability, which is off; give --gpus N, or --allow-gpu-agents"
	case reserved:
		var roles []string
		for _, r := range f.agent.TotalResources {
			if !r.IsAllocatableTo(d.role) && slices.Contains(f.short.names, r.Name) {
				roles = append(roles, reservedFor(r))
			}
		}
		slices.Sort(roles)
		return fmt.Sprintf("%s has %v for the role %s; the rest is reserved for %s: give --role if that is yours", host, f.short, d.role, abbreviate(slices.Compact(roles)))
	case busy:
		return fmt.Sprintf("%s has free only %v; the rest is held by other frameworks%s", host, f.short, holders(s, f.short.names[0]))
	}
	if why := quotaObstacle(d, s); why != "" {
		return host + " has room, but " + why
	}
	if hasOfferFrom(declined, f.agent) {
		return host + " has room, but " + fromOffers(d, declined)
	}
	return host + " has room, but has not been offered: other frameworks may come first, or the master's whitelist or a quota that we may not see keeps it back"
}

func hasOfferFrom(offers []mesos.Offer, agent *master.Response_GetAgents_Agent) bool {
	return slices.ContainsFunc(offers, func(offer mesos.Offer) bool { return offer.AgentID.Equal(agent.AgentInfo.ID) })
}

// holders names the frameworks that have the most of a resource, anywhere.
func holders(s clusterState, name string) string {
	held := func(f master.Response_GetFrameworks_Framework) int64 {
		return sum(f.AllocatedResources)[name] + sum(f.OfferedResources)[name]
	}
	var parts []string
	for _, f := range slices.SortedFunc(slices.Values(s.others), func(a, b master.Response_GetFrameworks_Framework) int {
		return cmp.Or(cmp.Compare(held(b), held(a)), cmp.Compare(a.FrameworkInfo.Name, b.FrameworkInfo.Name))
	}) {
		if held(f) > 0 {
			part := fmt.Sprintf("%q %s", f.FrameworkInfo.Name, formatAmount(name, held(f)))
			if sum(f.AllocatedResources)[name] == 0 {
				part += " in unanswered offers"
			}
			parts = append(parts, part)
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s across the cluster: %s)", name, abbreviate(parts))
}

// quotaObstacle calculates as Mesos's allocator does. A role consumes its
// reservations, used or not, and whatever unreserved resources it is allocated.
func quotaObstacle(d demand, s clusterState) string {
	consumed := func(role, name string) (amount int64) {
		for _, agent := range s.agents {
			amount += sumIf(agent.TotalResources, name, func(r mesos.Resource) bool { return inRoleTree(reservedFor(r), role) })
			amount += sumIf(agent.AllocatedResources, name, func(r mesos.Resource) bool {
				return reservedFor(r) == "" && inRoleTree(r.GetAllocationInfo().GetRole(), role)
			})
		}
		return amount
	}
	unreserved := func(r mesos.Resource) bool { return reservedFor(r) == "" }
	for _, name := range d.names() {
		var free, promised int64
		var roles []string
		for _, agent := range s.agents {
			free += sumIf(agent.TotalResources, name, unreserved) - sumIf(agent.AllocatedResources, name, unreserved)
		}
		for _, q := range s.quotas {
			used, ours := consumed(q.Role, name), inRoleTree(d.role, q.Role)
			if limit, set := q.Limits[name]; set && ours && used+d.amounts[name] > thousandths(limit.Value) {
				return fmt.Sprintf("the quota of the role %s limits %s to %s, of which %s is used: %s short", q.Role, name,
					formatAmount(name, thousandths(limit.Value)), formatAmount(name, used), formatAmount(name, used+d.amounts[name]-thousandths(limit.Value)))
			}
			if unmet := thousandths(q.Guarantees[name].Value) - used; !ours && unmet > 0 {
				promised, roles = promised+unmet, append(roles, q.Role)
			}
		}
		if promised > 0 && free-promised < d.amounts[name] {
			return fmt.Sprintf("quota holds %s %s of the cluster's free %s for %s: give --role if that is yours",
				name, formatAmount(name, min(promised, free)), formatAmount(name, free), abbreviate(slices.Sorted(slices.Values(roles))))
		}
	}
	return ""
}

// fromOffers is what can be said without the master's state.
func fromOffers(d demand, declined []mesos.Offer) string {
	if len(declined) == 0 {
		text := "no offer has come: there are no agents, or their resources are reserved for other roles, or held by quota or by other frameworks"
		if !d.gpuCapable {
			text += "; or the agents have GPUs, and need --gpus N or --allow-gpu-agents"
		}
		return text
	}
	shortfall := func(offer mesos.Offer) shortage { return d.shortfall(ordinaryResources(offer.Resources), nil) }
	closest := slices.MinFunc(declined, func(a, b mesos.Offer) int {
		return cmp.Or(cmp.Compare(shortfall(a).size, shortfall(b).size), cmp.Compare(a.Hostname, b.Hostname))
	})
	return fmt.Sprintf("the closest offer, from %s, has %v", closest.Hostname, shortfall(closest))
}

func sumIf(resources []mesos.Resource, name string, wanted func(mesos.Resource) bool) (amount int64) {
	for _, r := range resources {
		if r.Name == name && r.Revocable == nil && wanted(r) {
			amount += thousandths(r.GetScalar().GetValue())
		}
	}
	return amount
}

func usableBy(role string, resources []mesos.Resource) []mesos.Resource {
	return slices.DeleteFunc(slices.Clone(resources), func(r mesos.Resource) bool { return !r.IsAllocatableTo(role) })
}

// inRoleTree reports whether role is ancestor or lies beneath it.
func inRoleTree(role, ancestor string) bool {
	return role == ancestor || strings.HasPrefix(role, ancestor+"/")
}

func abbreviate(items []string) string {
	const most = 3
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}
