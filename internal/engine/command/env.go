package command

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/dag"
)

// maxVariable is Linux's limit on NAME=value, less its closing zero.
const maxVariable = 128<<10 - 1

// privatePrefixes start the variables that hold Sluice's settings and its
// credentials for NATS.
var privatePrefixes = []string{"SLUICE_", "NATS_"}

// awsPrefixes start the variables that hold the worker's credentials for S3, or
// lead to them. A step's env may set them.
var awsPrefixes = strings.Fields(`AWS_ACCESS_KEY AWS_SECRET_ AWS_SESSION_TOKEN AWS_SECURITY_TOKEN AWS_PROFILE AWS_DEFAULT_PROFILE
	AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_ AWS_ROLE_ AWS_CONTAINER_`)

// Variables that make a shell, the loader or an interpreter run other code, or
// send its traffic elsewhere. Data must not set them; a step's env may.
var (
	steeringNames = strings.Fields(`PATH IFS ENV HOME SHELL SHELLOPTS BASHOPTS CDPATH GLOBIGNORE PS4 PROMPT_COMMAND
		POSIXLY_CORRECT ZDOTDIR FPATH PWD TMPDIR GCONV_PATH LOCPATH NLSPATH GLIBC_TUNABLES HOSTALIASES RES_OPTIONS
		NODE_OPTIONS NODE_PATH NODE_EXTRA_CA_CERTS RUBYOPT RUBYLIB GEM_HOME GEM_PATH PERLLIB CLASSPATH JAVA_HOME JAVA_TOOL_OPTIONS
		JDK_JAVA_OPTIONS _JAVA_OPTIONS AWKPATH AWKLIBPATH PHPRC PHP_INI_SCAN_DIR GOFLAGS MAKEFLAGS TAR_OPTIONS CURL_HOME WGETRC
		EDITOR VISUAL PAGER LESSOPEN SSH_ASKPASS OPENSSL_CONF SSL_CERT_FILE SSL_CERT_DIR
		GIT_SSH GIT_SSH_COMMAND GIT_EXEC_PATH GIT_ASKPASS GIT_EXTERNAL_DIFF GIT_PAGER GIT_EDITOR GIT_PROXY_COMMAND
		HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy`)
	steeringPrefixes = []string{"LD_", "DYLD_", "BASH_", "PYTHON", "PERL5", "LUA_", "R_PROFILE", "R_LIBS", "XDG_", "GIT_CONFIG", "AWS_"}
)

func hasPrefix(text string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func isVariableName(name string) bool { return name != "" && !strings.ContainsAny(name, "=\x00") }

// checkDataName refuses a parameter or column that may not become a variable.
func checkDataName(what, name string) error {
	switch {
	case !isVariableName(name):
		return dag.Fatalf("the %s %q cannot name an environment variable: rename it", what, name)
	case slices.Contains(steeringNames, name) || hasPrefix(name, steeringPrefixes) || hasPrefix(name, privatePrefixes):
		return dag.Fatalf("the %s %q would replace an environment variable that controls the command: rename it", what, name)
	}
	return nil
}

// environment lists the command's variables. Of two with one name, the later wins.
func (c *Command) environment(p Process) ([]string, error) {
	env := append(publicEnvironment(), c.Env...)
	for i, value := range p.Row {
		env = append(env, c.RowColumns[i]+"="+value)
	}
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		if len(entry) > maxVariable {
			return nil, fmt.Errorf("%q has %d bytes, and an environment variable holds %d", name, len(entry), maxVariable)
		}
		if strings.Contains(entry, "\x00") {
			return nil, fmt.Errorf("%q holds a zero byte, which an environment variable cannot", name)
		}
	}
	return append(env,
		"SLUICE_JOB="+strconv.FormatUint(p.Job, 10),
		"SLUICE_STEP="+p.Step,
		"SLUICE_PARTITION="+strconv.Itoa(p.Partition),
		"SLUICE_ATTEMPT="+strconv.Itoa(p.Attempt),
		"SLUICE_WORKER="+p.Worker,
		"SLUICE_HOST="+p.Host,
	), nil
}

func publicEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool { return hasPrefix(entry, privatePrefixes) || hasPrefix(entry, awsPrefixes) })
}
