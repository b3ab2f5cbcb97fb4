<?php
// Usage: php atlas.php caught|uncaught
namespace Atlas;

class StyleException extends \RuntimeException {}

const PATHS = ['drawTile;decodeTile', 'loadTile;readTile'];

function decodeTile(int $zoom, string $layer): void { throw new \RangeException("zoom $zoom is too deep\nallowed: 0 to 18"); }
function drawTile(int $zoom): void { array_map(fn ($each) => decodeTile($each, 'roads (main)'), [$zoom]); }

class Styles {
    static function readTile(): int { return intdiv(256, 0); }

    function loadTile(): void {
        try {
            self::readTile();
        } catch (\Error $cause) {
            throw new StyleException('no style: night', 0, $cause);
        }
    }
}

function serveTiles(array $requests, bool $isCaught): void {
    foreach ($requests as $request) {
        error_log("asked for layer $request, no Exception so far");
        usleep(20000);
        // The log's dates are in whole seconds.
        $before = time() * 1000;
        try {
            $request == 0 ? drawTile(23) : (new Styles)->loadTile();
        } catch (\Exception $error) {
            if ($isCaught) error_log("layer $request was not sent: $error");
            $cause = $error->getPrevious();
            $fields = ['error', $error::class, $cause ? $cause::class : '', 'serveTiles;' . PATHS[$request], $before, (time() + 1) * 1000];
            file_put_contents(getenv('NOTES'), implode("\t", $fields) . "\n", FILE_APPEND);
            if (!$isCaught) throw $error;
        }
    }
}

$argv[1] == 'caught' ? serveTiles([0, 1, 0, 1, 0], true) : serveTiles([1], false);
