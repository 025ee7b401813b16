package master

import (
	"net/http"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	api "github.com/mesos/mesos-go/api/v1/lib/master"
	"github.com/mesos/mesos-go/api/v1/lib/quota"
)

func (c *Cluster) serveOperator(w http.ResponseWriter, r *http.Request) {
	var call api.Call
	if !c.readCall(w, r, &call) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch call.Type {
	case api.Call_GET_AGENTS:
		Respond(w, &api.Response{Type: api.Response_GET_AGENTS, GetAgents: c.listAgents()})
	case api.Call_GET_FRAMEWORKS:
		Respond(w, &api.Response{Type: api.Response_GET_FRAMEWORKS, GetFrameworks: c.listFrameworks()})
	case api.Call_GET_QUOTA:
		Respond(w, &api.Response{Type: api.Response_GET_QUOTA, GetQuota: &api.Response_GetQuota{Status: quota.QuotaStatus{Configs: c.cfg.Quotas}}})
	default:
		w.WriteHeader(http.StatusNotImplemented)
	}
}

func (c *Cluster) listAgents() *api.Response_GetAgents {
	list := &api.Response_GetAgents{}
	for _, n := range c.nodes {
		entry := api.Response_GetAgents_Agent{
			AgentInfo:      mesos.AgentInfo{ID: &n.id, Hostname: n.Hostname, Domain: domain(n.Region)},
			Active:         true,
			Deactivated:    &n.Deactivated,
			TotalResources: n.total.resources(endpoint, ""),
		}
		c.forEachAllocation(n, func(role string, held pool, offered bool) {
			to := &entry.AllocatedResources
			if offered {
				to = &entry.OfferedResources
			}
			*to = append(*to, held.resources(endpoint, role)...)
		})
		list.Agents = append(list.Agents, entry)
	}
	return list
}

func (c *Cluster) listFrameworks() *api.Response_GetFrameworks {
	list := &api.Response_GetFrameworks{}
	for _, n := range c.nodes {
		for _, tenant := range n.Tenants {
			list.Frameworks = append(list.Frameworks, api.Response_GetFrameworks_Framework{
				FrameworkInfo:      mesos.FrameworkInfo{Name: tenant.Name, Role: &tenant.Role},
				AllocatedResources: poolOf(tenant.Resources).resources(endpoint, tenant.Role),
			})
		}
	}
	for _, f := range c.frameworks {
		entry := api.Response_GetFrameworks_Framework{FrameworkInfo: f.info, Active: f.stream != nil, Connected: f.stream != nil}
		for _, t := range f.tasks {
			if !t.exited {
				entry.AllocatedResources = append(entry.AllocatedResources, t.holds.resources(endpoint, t.role)...)
			}
		}
		for _, o := range c.offers {
			if o.to == f {
				entry.Offers = append(entry.Offers, o.message())
				entry.OfferedResources = append(entry.OfferedResources, o.pool.resources(endpoint, o.role)...)
			}
		}
		if !f.removed {
			list.Frameworks = append(list.Frameworks, entry)
		}
	}
	return list
}
