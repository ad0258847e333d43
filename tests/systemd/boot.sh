#!/bin/bash
# Boots Debian under qemu, with no network, and runs guest.sh there against the real units.
#
#     sudo tests/systemd/boot.sh FOLDER
#
# FOLDER keeps the image between runs. Needs mmdebstrap, e2fsprogs, qemu-system-x86 and pip.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
mkdir -p "$1" && cd "$1"

if [[ ! -e debian/vmlinuz ]]; then
    packages=systemd-sysv,udev,dbus-user-session,libpam-systemd,linux-image-cloud-amd64
    packages+=,python3-venv,bubblewrap,git,procps,sudo
    mmdebstrap --variant=minbase --include="$packages" bookworm debian
fi

rm -f debian/wheels/ecluse-*.whl
"${PYTHON:-python3}" -m pip wheel --quiet --no-deps --wheel-dir debian/wheels "$here/../.."
"${PYTHON:-python3}" -m pip download --quiet --dest debian/wheels --only-binary :all: \
    --python-version 3.11 debian/wheels/ecluse-*.whl
chroot debian /usr/bin/env -i PATH=/usr/bin:/usr/sbin /bin/bash -e <<'SETUP'
[[ -d /opt/ecluse ]] || { python3 -m venv /opt/ecluse && useradd --create-home dev; }
/opt/ecluse/bin/pip uninstall --quiet --yes ecluse
/opt/ecluse/bin/pip install --quiet --no-index --find-links /wheels ecluse
ln -sf /opt/ecluse/bin/ecluse{,-hook} /usr/local/bin/
echo 'dev ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
SETUP
install "$here/guest.sh" debian/guest.sh
cat >debian/etc/systemd/system/guest.service <<'UNIT'
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=/guest.sh
StandardOutput=file:/dev/ttyS1
UNIT
rm -f disk.img
mke2fs -q -t ext4 -d debian disk.img 3G

timeout 1800 qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none \
    -display none -monitor none -serial file:console.log -serial stdio -no-reboot \
    -drive file=disk.img,format=raw,if=virtio,cache=unsafe \
    -kernel debian/vmlinuz -initrd debian/initrd.img \
    -append 'root=/dev/vda rw console=ttyS0 panic=-1 systemd.unit=guest.service' \
    </dev/null | tee results.log
grep -q '^All checks passed' results.log
