// Usage: Atlas caught|uncaught
using System;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

namespace Atlas {
    class StyleException : Exception {
        public StyleException(string message, Exception cause) : base(message, cause) {}
    }

    static class Program {
        const MethodImplOptions Kept = MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization;
        static readonly string[] Paths = {"DrawTile;DecodeTile", "LoadTile;ReadTile", "WaitTile;FetchTile;UnzipTile"};

        static void Note(Type logged, Type cause, int request) {
            File.AppendAllText(Environment.GetEnvironmentVariable("NOTES"), $"error\t{logged}\t{cause}\tServeTiles;{Paths[request]}\t0\t0\n");
        }

        [MethodImpl(Kept)] static void DecodeTile<T>(T zoom) { throw new ArgumentException($"zoom {zoom} is too deep\nallowed: 0 to 18"); }
        [MethodImpl(Kept)] static void DrawTile(int zoom, string layer) { DecodeTile(zoom); }
        [MethodImpl(Kept)] static void ReadTile() { throw new FileNotFoundException("night.style is missing"); }
        [MethodImpl(Kept)] static void LoadTile() {
            try { ReadTile(); } catch (IOException e) { throw new StyleException("no style: night", e); }
        }
        static async Task UnzipTile() { await Task.Delay(10); throw new InvalidDataException("not an archive"); }
        static async Task FetchTile() { await UnzipTile(); }
        [MethodImpl(Kept)] static void WaitTile() { FetchTile().Wait(); }

        [MethodImpl(Kept)] static void ServeTiles(bool isCaught) {
            if (!isCaught) {
                Note(typeof(StyleException), typeof(FileNotFoundException), 1);
                LoadTile();
            }
            foreach (int request in new[] {0, 1, 0, 2, 1, 0}) {
                Console.WriteLine($"info: asked for layer {request}, no Exception so far");
                try {
                    if (request == 0) DrawTile(23, "roads");
                    if (request == 1) LoadTile();
                    if (request == 2) WaitTile();
                } catch (Exception e) {
                    Console.WriteLine($"fail: layer {request} was not sent: {e}");
                    Note(e.GetType(), e.InnerException?.GetType(), request);
                }
            }
        }

        static void Main(string[] args) { ServeTiles(args[0] == "caught"); }
    }
}
