# The first process of a further node. Each argument is IMAGE=ARCHIVE.
source etc/common.sh
# Every node has the first one's volumes, as if they were on a file server.
mkdir /var/lib/volumes
mount --bind "$FIRST/lib/volumes" /var/lib/volumes

touch unplugged
await ip link set uplink up
ip route add 10.88.0.0/16 via 10.88.0.1 dev uplink onlink src "$address"

load_images "$@"
start_kubelet_and_proxy
takes_pods() { [[ $(kubectl get "node/$NAME" --output "jsonpath={.kind}{.spec.taints}") == Node ]]; }
await takes_pods
# With no device plugin, the scheduler and the kubelet count it all the same.
gpu='{"status": {"capacity": {"nvidia.com/gpu": "1"}, "allocatable": {"nvidia.com/gpu": "1"}}}'
kubectl patch "node/$NAME" --subresource status --patch "$gpu"
touch up
read -r
