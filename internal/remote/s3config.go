package remote

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

const (
	s3Tries = 5
	// roleTimeout bounds a request for a role's credentials, which nobody answers
	// outside a cloud.
	roleTimeout = 2 * time.Second
)

// s3Client follows the process's AWS settings. It also reports whether it found
// no credentials, and so signs nothing.
func s3Client() (client *minio.Client, anonymous bool, err error) {
	profile := awsProfile()
	setting := func(key string, variables ...string) string {
		for _, name := range variables {
			if value := os.Getenv(name); value != "" {
				return value
			}
		}
		return profile[key]
	}
	address := cmp.Or(setting("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	endpoint, err := url.Parse(address)
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, false, fmt.Errorf("the S3 endpoint (AWS_ENDPOINT_URL) must be like https://HOST or http://HOST:PORT")
	}
	options := &minio.Options{
		Secure: endpoint.Scheme == "https", Region: setting("region", "AWS_REGION", "AWS_DEFAULT_REGION"), MaxRetries: s3Tries,
		Creds: credentials.NewChainCredentials(credentialProviders()),
	}
	if options.Transport, err = s3Transport(options.Secure, setting("ca_bundle", "AWS_CA_BUNDLE")); err != nil {
		return nil, false, err
	}
	found, err := options.Creds.GetWithContext(nil)
	if anonymous = found.AccessKeyID == ""; anonymous || err != nil {
		// The chain would search again for every request.
		options.Creds = credentials.NewStatic("", "", "", credentials.SignatureAnonymous)
	}
	client, err = minio.New(endpoint.Host, options)
	return client, anonymous, err
}

// awsProfile gives the settings of the shared config file, if there is one.
func awsProfile() map[string]string {
	home, _ := os.UserHomeDir()
	file, err := ini.LoadSources(ini.LoadOptions{AllowNestedValues: true}, cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config")))
	if err != nil {
		return nil
	}
	section := "default"
	if name := os.Getenv("AWS_PROFILE"); name != "" && name != section {
		section = "profile " + name
	}
	return file.Section(section).KeysHash()
}

// credentialProviders lists where credentials are looked for, in order.
func credentialProviders() []credentials.Provider {
	providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
	// With one of these, the library asks that service instead of the instance.
	named := cmp.Or(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"),
		os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"), os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
	disabled := os.Getenv("AWS_EC2_METADATA_DISABLED")
	if named != "" || disabled == "" || strings.EqualFold(disabled, "false") {
		providers = append(providers, &credentials.IAM{Client: &http.Client{Timeout: roleTimeout}})
	}
	return providers
}

func s3Transport(secure bool, bundle string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(secure)
	if err != nil || bundle == "" {
		return transport, err
	}
	certificates, err := os.ReadFile(bundle)
	if err != nil {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no certificate", bundle)
	}
	return transport, nil
}
