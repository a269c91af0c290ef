<?php

namespace Agentbox;

use Composer\Composer;
use Composer\EventDispatcher\EventSubscriberInterface;
use Composer\IO\IOInterface;
use Composer\Package\AliasPackage;
use Composer\Plugin\PluginEvents;
use Composer\Plugin\PluginInterface;
use Composer\Plugin\PrePoolCreateEvent;

/** Keeps young releases out of composer's choice. What the lock file already has stays. */
final class ReleaseAge implements PluginInterface, EventSubscriberInterface
{
    private $composer;
    private $io;

    public function activate(Composer $composer, IOInterface $io): void
    {
        $this->composer = $composer;
        $this->io = $io;
    }

    public function deactivate(Composer $composer, IOInterface $io): void
    {
    }

    public function uninstall(Composer $composer, IOInterface $io): void
    {
    }

    public static function getSubscribedEvents(): array
    {
        return [PluginEvents::PRE_POOL_CREATE => 'filter'];
    }

    public function filter(PrePoolCreateEvent $event): void
    {
        $latest = (int) getenv('AGENTBOX_RELEASED_BEFORE');
        if ($latest === 0) {
            return;
        }
        $request = $event->getRequest();
        $locked = $request->getLockedRepository();
        $kept = $young = [];
        foreach ($event->getPackages() as $package) {
            $real = $package instanceof AliasPackage ? $package->getAliasOf() : $package;
            $released = $real->getReleaseDate();
            if ($released === null || $released->getTimestamp() <= $latest || $real->getDistType() === 'path'
                || $request->isFixedPackage($package) || $request->isLockedPackage($package)
                || $locked !== null && !$real->isDev() && $locked->findPackage($real->getName(), $real->getVersion()) !== null) {
                $kept[] = $package;
            } else {
                $young[$real->getPrettyName().' '.$real->getPrettyVersion()] = true;
            }
        }
        if ($young) {
            $names = implode(', ', array_slice(array_keys($young), 0, 10)).(count($young) > 10 ? ', ...' : '');
            $this->io->writeError('<warning>agentbox: passing over releases younger than --min-release-age: '.$names.'</warning>');
        }
        $event->setPackages($kept);
    }
}
