package aurora

import (
	"cmp"

	"github.com/dewar/dewar/internal/taskfile/schema"
	wire "github.com/dewar/dewar/proto/aurora"
)

func containerFrom(from *wire.Container) Container {
	var c Container
	switch {
	case from == nil:
	case from.Docker != nil:
		c.Docker, c.Image = true, from.Docker.Image
	case from.Mesos != nil:
		if image := from.Mesos.Image; image != nil && image.Docker != nil {
			c.Image = image.Docker.Name + ":" + image.Docker.Tag
		} else if image != nil && image.Appc != nil {
			c.Image = image.Appc.Name
		}
		for _, v := range from.Mesos.Volumes {
			c.Volumes = append(c.Volumes, Volume{ContainerPath: v.ContainerPath, HostPath: v.HostPath, ReadOnly: v.Mode != wire.Mode_RW})
		}
	}
	return c
}

// readContainer reads a job's "container", which is any of Aurora's Docker, Mesos
// and older Container. Only their shapes tell them apart.
func readContainer(v *schema.Value, resolver *schema.Resolver) (c Container, err error) {
	text := func(v *schema.Value) string {
		err = cmp.Or(err, resolver.Resolve(v))
		return v.Text()
	}
	docker := v.Member("docker")
	image := cmp.Or(docker, v).Member("image")
	if c.Image = text(image); c.Image != "" {
		c.Docker = true
		return c, err
	}
	if docker != nil || v.Text() != "" {
		return c, cmp.Or(err, error(cmp.Or(docker, v).Problem(`write an object with the image's name under "image"`)))
	}
	c.Image = text(image.Member("name"))
	if image != nil && c.Image == "" {
		return c, cmp.Or(err, error(image.Problem("write a Docker image's name, or an object with a name and a tag")))
	}
	if tag := text(image.Member("tag")); tag != "" {
		c.Image += ":" + tag
	}
	for _, item := range v.Member("volumes").Items() {
		mode := text(item.Member("mode"))
		volume := Volume{ContainerPath: text(item.Member("container_path")), HostPath: text(item.Member("host_path")), ReadOnly: mode != "RW"}
		if err == nil && (volume.ContainerPath == "" || volume.HostPath == "" || mode != "RO" && mode != "RW") {
			err = item.Problem("write a container_path, a host_path, and a mode of RO or RW")
		}
		c.Volumes = append(c.Volumes, volume)
	}
	return c, err
}
