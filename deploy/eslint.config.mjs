import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig({ ignores: ["cdk/build", "**/cdk.out"] }, js.configs.recommended, typescript.configs.strict);
