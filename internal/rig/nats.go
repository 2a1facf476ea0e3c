package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// NATSServer is the package of the nats-server program, at the version that Sluice embeds.
const NATSServer = "github.com/nats-io/nats-server/v2"

// NATSNode is one external server.
type NATSNode struct {
	Name, URL string
	// Config is the path of its configuration.
	Config string
}

// Command runs the node with the nats-server in bin.
func (n NATSNode) Command(bin string) *exec.Cmd {
	return exec.Command(filepath.Join(bin, "nats-server"), "--config", n.Config)
}

// NATSCluster writes the configuration of n servers on loopback that sync every
// write, with extra added to each. It also returns their URLs as one.
func NATSCluster(dir string, n int, extra string) (nodes []NATSNode, urls string, err error) {
	addresses := make([]string, 2*n)
	for i := range addresses {
		if addresses[i], err = FreeAddress(); err != nil {
			return nil, "", err
		}
	}
	clients, routes := addresses[:n], addresses[n:]
	for i := range n {
		name := fmt.Sprintf("nats-%d", i+1)
		node := NATSNode{Name: name, URL: "nats://" + clients[i], Config: filepath.Join(dir, name+".conf")}
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream {store_dir: %q, sync_interval: always}\n%s\n",
			name, clients[i], filepath.Join(dir, name), extra)
		if n > 1 {
			config += fmt.Sprintf("cluster {name: test, listen: %q, routes: [\"nats://%s\"]}\n", routes[i], strings.Join(routes, `", "nats://`))
		}
		if err := os.WriteFile(node.Config, []byte(config), 0o600); err != nil {
			return nil, "", err
		}
		nodes = append(nodes, node)
	}
	return nodes, "nats://" + strings.Join(clients, ",nats://"), nil
}
